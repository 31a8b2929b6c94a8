#include "scenes.hpp"

#include <cmath>

namespace ferry::test {
namespace {

using Kind = Value::Kind;

constexpr std::array<std::uint64_t, 2> weight_shape{2, 2};
constexpr std::array<float, 2> bias{0.5F, -2};
constexpr std::string_view lines = "one.two.six.ten.red.tan.";
constexpr std::uint64_t line_bytes = 4;

Value dict_of(std::initializer_list<std::pair<std::string_view, Value>> entries) {
  Value dict = Value::dict();
  for (const auto& [key, value] : entries) dict.append(key, value);
  return dict;
}

Value every_plain_kind() {
  Value by_number = Value::dict();
  by_number.append(Value::integer(1), Value::string("one"));
  Value no_numbers = Value::list();
  no_numbers.text = "u32";
  Value made = Value::object("pathlib.PosixPath", Value::tuple({Value::string("run")}), {}, {});
  made.bits = FERRY_OBJECT_NEW;
  return Value::list({{},
                      Value::boolean(true),
                      Value::integer(-7),
                      Value::unsigned_integer(9, 32),
                      Value::with_text(Kind::big_integer, "-1ffffffffffffffff"),
                      Value::real(0.1),
                      Value::real(-HUGE_VAL),
                      Value::string("\xc3\xa9\n"),
                      Value::string("\xff"),
                      Value::with_text(Kind::bytes, {"\0\1", 2}),
                      Value::tuple({Value::integer(1)}),
                      Value::with_items(Kind::set, {Value::integer(2)}),
                      by_number,
                      no_numbers,
                      Value::with_text(Kind::symbol, "torch.float16"),
                      made});
}

class Line final : public StoredFile, public StoredFolder, public Store, public TensorLoader {
 public:
  Line(std::uint64_t first_needed, std::uint64_t first_lost) : first_needed_(first_needed), first_lost_(first_lost) {
    size = lines.size();
    version = "1";
    file_name = "lines";
  }

  std::unique_ptr<StoredFolder> open(std::string_view /*url*/, const Session& /*session*/,
                                     const StoreCaller& /*caller*/) const override {
    return std::make_unique<Line>(*this);
  }
  std::unique_ptr<StoredFile> open(std::string_view /*path*/) override { return std::make_unique<Line>(*this); }
  void read(std::uint64_t offset, std::span<std::byte> buffer) override {
    std::memcpy(buffer.data(), lines.data() + offset, buffer.size());
  }

  Match probe(const Input& input) const override { return input.head == lines ? Match::certain : Match::no; }
  void load(const Input& input, Catalog& catalog) const override {
    for (std::uint64_t index = 0; index < lines.size() / line_bytes; ++index) {
      const Source stored = input.source.window(index * line_bytes, line_bytes);
      auto bytes = std::make_unique<Bytes>(index >= first_needed_ && index < first_lost_ ? stored : Source{});
      catalog.add_dense(concat('t', index), dtype::u8, {line_bytes},
                        catalog.compute(line_bytes, {&stored, 1}, std::move(bytes)), 0);
    }
  }

 private:
  struct Bytes final : ComputedBytes {
    explicit Bytes(Source from) : stored(from) {}
    void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
      if (!stored) throw Error(Errc::io, "the line dropped");
      stored.read(offset, buffer.data(), buffer.size());
    }
    Source stored;
  };

  std::uint64_t first_needed_;
  std::uint64_t first_lost_;
};

}  // namespace

Checkpoint plain_checkpoint(const Context& context) {
  Checkpoint made = context.create();
  made.add_tensor({"model.embed", dtype::i16, weight_shape}, weight_bytes.data());
  made.add_tensor({"model.bias", dtype::f32, Shape{bias.size()}}, bias.data());
  made.add_tensor({"model.head", dtype::i16, weight_shape}, weight_bytes.data());
  made.set_metadata("note", Value::string("kept"));
  return made;
}

Checkpoint rich_checkpoint(const Context& context) {
  Checkpoint made = plain_checkpoint(context);
  const Value model = dict_of({{"embed", Value::tensor("model.embed", FERRY_ROLE_NUMPY)},
                               {"bias", Value::tensor("model.bias", FERRY_ROLE_PARAMETER | FERRY_ROLE_REQUIRES_GRAD)},
                               {"head", Value::tensor("model.head")}});
  made.set_tree(dict_of({{"model", model}, {"$rest", every_plain_kind()}}));
  made.set_metadata("count", Value::unsigned_integer(7, 32));
  made.set_metadata("rates", Value::list({Value::real(0.5, 32), Value::real(0.25, 32)}));
  made.set_metadata("settings", dict_of({{"on", Value::boolean(true)}}));
  return made;
}

std::vector<Rank> two_ranks(const Context& context) {
  std::vector<Rank> ranks;
  for (std::uint32_t number = 0; number < 2; ++number) {
    Rank& rank = ranks.emplace_back(context, number);
    rank.add({"weight", dtype::i16, weight_shape}, {{number, 0}, {1, 2}}, &weight_bytes[4 * number]);
    rank.set_tree(dict_of({{"weight", Value::tensor("weight")}, {"step", Value::integer(900)}}));
    rank.set_metadata("note", Value::string("kept"));
  }
  return ranks;
}

Checkpoint over_flaky_line(Context& context, std::uint64_t first_needed, std::uint64_t first_lost) {
  const auto line = std::make_shared<Line>(first_needed, first_lost);
  Plugin plugin;
  plugin.add_store({.name = "line"}, line);
  plugin.add_format({.name = "lines"}, {}, line);
  context.add_plugin(std::move(plugin));
  return context.open("line://here/lines");
}

SaveOptions resumable() { return {.max_shard_bytes = 2 * line_bytes, .sync = true, .resume = true}; }

}  // namespace ferry::test
