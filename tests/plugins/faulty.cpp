// A plugin with the one fault that the environment variable FAULT names, and sound without it.
// Its format: "FLTY", a u32 count, and for each F32 vector a u32 name length, the name, a u32 length and the values.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "ferry/plugin.hpp"

namespace ferry {
namespace {

constexpr std::string_view magic = "FLTY";

bool has(std::string_view fault) { return view(std::getenv("FAULT")) == fault; }

/// Seeks and then reads, as code written for a FILE does.
class SharedPosition final : public ComputedBytes {
 public:
  SharedPosition(Source file, std::uint64_t start, std::shared_ptr<std::atomic<std::uint64_t>> position)
      : file_(file), start_(start), position_(std::move(position)) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    *position_ = start_ + offset;
    // Only small reads wait, so that the race shows in reads of different tensors and nowhere else.
    if (buffer.size() < 64) std::this_thread::sleep_for(std::chrono::milliseconds{3});
    file_.read(buffer.size() < 64 ? position_->load() : start_ + offset, buffer.data(), buffer.size());
  }

 private:
  Source file_;
  std::uint64_t start_;
  std::shared_ptr<std::atomic<std::uint64_t>> position_;
};

class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override {
    if (has("claims-all")) return Match::likely;
    if (has("claims-nothing")) return Match::no;
    if (has("claims-zips") && input.head.starts_with("PK")) return Match::certain;
    if (has("probe-crashes") && input.head.starts_with("This")) std::abort();
    if (has("probe-throws") && input.source) input.source.require(0, magic.size(), "the magic number");
    return input.head.starts_with(magic) ? Match::certain : Match::no;
  }

  void load(const Input& input, Catalog& catalog) const override {
    if (has("chatters")) std::puts("loading");
    if (input.source.size() == 6) misbehave();
    Cursor cursor{input.source, magic.size()};
    const auto position = std::make_shared<std::atomic<std::uint64_t>>();
    for (auto left = cursor.read_le<std::uint32_t>("the count"); left > 0; --left) {
      if (has("stops-early") && cursor.remaining() == 0) return;
      const std::string name{cursor.read(cursor.read_le<std::uint32_t>("a name"), "a name")};
      std::uint64_t length = cursor.read_le<std::uint32_t>("a length");
      if (has("clamps")) length = std::min(length, cursor.remaining() / 4);
      const std::uint64_t start = cursor.position();
      cursor.skip(4 * length, "the values");
      if (has("races")) {
        const Source bytes = catalog.compute(4 * length, {&input.source, 1},
                                             std::make_unique<SharedPosition>(input.source, start, position));
        catalog.add_dense(name, dtype::f32, {length}, bytes, 0);
      } else {
        catalog.add_dense(name, dtype::f32, {length}, input.source, has("misplaces") ? start - 4 : start);
      }
    }
  }

 private:
  static void misbehave() {
    if (has("crashes")) std::abort();
    if (has("exits")) std::_Exit(0);
    if (has("hangs")) std::this_thread::sleep_for(std::chrono::hours{1});
  }
};

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override {
    const CheckpointView checkpoint = layout.checkpoint();
    Output file = layout.create_file();
    file.append(magic);
    append_number(file, checkpoint.size());
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      const TensorInfo tensor = checkpoint.tensor(index);
      const bool fits = tensor.dtype == dtype::f32 || (has("ignores-dtype") && tensor.dtype == dtype::i32);
      if (!fits || has("refuses-all"))
        throw Error(has("refuses-badly") ? Errc::internal : Errc::unsupported, "it holds only F32");
      if (tensor.shape.size() != 1 && !has("flattens")) throw Error(Errc::unsupported, "it holds only vectors");
      append_number(file, tensor.name.size());
      file.append(tensor.name);
      append_number(file, element_count(tensor.shape));
      file.append_tensor(index);
    }
    if (has("stamps")) append_number(file, std::chrono::steady_clock::now().time_since_epoch().count());
  }

 private:
  static void append_number(Output& file, std::uint64_t number) {
    std::string bytes;
    append_le(bytes, std::uint32_t(number));
    file.append(bytes);
  }
};

class ForgetfulPlanner final : public Planner {
 public:
  void plan(Plan& plan) const override { plan.assign(0, 0); }
};

class TrustingPolicy final : public Policy {
 public:
  Verdict judge(std::string_view /*module*/, std::string_view /*name*/) const override { return Verdict::inert; }
};

class EmptyLocation final : public Location {
 public:
  std::string tag(const void* data) const override { return data == memory_->data() ? "faulty" : ""; }
  std::optional<Memory> restore(std::string_view tag, const Source& /*bytes*/) const override {
    return tag == "faulty" ? std::optional{Memory{memory_->data(), memory_}} : std::nullopt;
  }

 private:
  std::shared_ptr<std::string> memory_ = std::make_shared<std::string>(4096, '\0');
};

/// Replaces every tensor by bytes that depend on where a read starts, or on the number of threads.
class UnsteadyTransform final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    for (std::size_t index = 0; index < input.checkpoint.size(); ++index) {
      const TensorInfo tensor = input.checkpoint.tensor(index);
      const Source bytes = catalog.compute(tensor.byte_size, {}, std::make_unique<Bytes>(catalog.budget().threads));
      catalog.add_dense(tensor.name, tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}, bytes, 0);
    }
    return true;
  }

 private:
  struct Bytes final : ComputedBytes {
    explicit Bytes(unsigned thread_count) : threads(thread_count) {}
    void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
      std::fill(buffer.begin(), buffer.end(), std::byte(has("counts-threads") ? threads : offset % 4));
    }
    unsigned threads;
  };
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  using namespace ferry;
  const About about{.name = "faulty"};
  if (has("forgets-tensors")) return plugin.add_planner(about, std::make_shared<ForgetfulPlanner>());
  if (has("counts-threads") || has("needs-alignment"))
    return plugin.add_transform(about, std::make_shared<UnsteadyTransform>());
  if (has("denies-nothing")) return plugin.add_policy(about, std::make_shared<TrustingPolicy>());
  if (has("restores-nothing")) return plugin.add_location(about, std::make_shared<EmptyLocation>());
  const std::uint32_t traits = has("drops-metadata")    ? FERRY_HOLDS_METADATA
                               : has("drops-tree")      ? FERRY_HOLDS_TREE
                               : has("drops-ties")      ? FERRY_HOLDS_TIES
                               : has("drops-locations") ? FERRY_HOLDS_LOCATIONS
                                                        : 0;
  plugin.add_format<Loader, Writer>(about, {.suffixes = ".faulty", .traits = traits});
}
