#include "support/library.hpp"

namespace ferry::test {
namespace {

class Described final : public TensorLoader {
 public:
  explicit Described(std::function<void(const Source&, Catalog&)> describe) : describe_(std::move(describe)) {}
  Match probe(const Input& /*input*/) const override { return Match::no; }
  void load(const Input& input, Catalog& catalog) const override { describe_(input.source, catalog); }

 private:
  std::function<void(const Source&, Catalog&)> describe_;
};

std::size_t index_of(const Checkpoint& checkpoint, std::string_view name) {
  const auto index = checkpoint.find(name);
  REQUIRE_MESSAGE(index.has_value(), concat("no tensor ", name, " among ", quote_some(names_of(checkpoint), 20)));
  return *index;
}

}  // namespace

Ferry::Ferry(std::uint32_t threads, std::uint64_t memory_bytes)
    : Ferry(threads, memory_bytes, std::make_shared<std::string>()) {}

Ferry::Ferry(std::uint32_t threads, std::uint64_t memory_bytes, const std::shared_ptr<std::string>& notices)
    : Context({.threads = threads,
               .memory_bytes = memory_bytes,
               .on_notice =
                   [notices](bool is_warning, std::string_view text) {
                     *notices += concat(is_warning ? "warning: " : "note: ", text, '\n');
                   }}),
      notices_(notices) {}

std::string Ferry::refusal(const std::string& bytes, const OpenOptions& options) const {
  return failure_of([&] { open_memory(as_span(bytes), options); }).message();
}

Error failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  FAIL("it did not fail");
  return {Errc::internal, ""};
}

Names names_of(const Checkpoint& checkpoint) {
  Names names;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) names.emplace_back(checkpoint.tensor(index).name);
  return names;
}

TensorInfo tensor_named(const Checkpoint& checkpoint, std::string_view name) {
  return checkpoint.tensor(index_of(checkpoint, name));
}

Shape shape_of(const Checkpoint& checkpoint, std::string_view name) {
  const ShapeView shape = tensor_named(checkpoint, name).shape;
  return {shape.begin(), shape.end()};
}

std::string read_bytes(const Checkpoint& checkpoint, std::string_view name) {
  std::string bytes(tensor_named(checkpoint, name).byte_size, '\0');
  checkpoint.read(index_of(checkpoint, name), std::as_writable_bytes(std::span{bytes}));
  return bytes;
}

void check_same_tensors(const Checkpoint& actual, const Checkpoint& expected) {
  REQUIRE(quote_some(names_of(actual), SIZE_MAX) == quote_some(names_of(expected), SIZE_MAX));
  for (const std::string& name : names_of(expected)) {
    CAPTURE(name);
    CHECK(tensor_named(actual, name).dtype.name == tensor_named(expected, name).dtype.name);
    CHECK(shape_text(shape_of(actual, name)) == shape_text(shape_of(expected, name)));
    CHECK((read_bytes(actual, name) == read_bytes(expected, name)));
  }
}

Checkpoint open_described(Context& context, const std::string& bytes,
                          std::function<void(const Source&, Catalog&)> describe) {
  // Each one goes before the last, which has the same name.
  const auto priority = -std::int32_t(context.extensions().size());
  Plugin plugin;
  plugin.add_format({.name = "described", .priority = priority}, {}, std::make_shared<Described>(std::move(describe)));
  context.add_plugin(std::move(plugin));
  return context.open_memory(as_span(bytes), {.format = "described"});
}

}  // namespace ferry::test
