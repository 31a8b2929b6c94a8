// Maps of a user's own, and the property that every map is undone by its inverse.
#include <numeric>
#include <random>

#include "ferry/edits.hpp"
#include "support/library.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// A checkpoint whose bytes count upwards through all its tensors, and a map file to apply to it.
class Mapped {
 public:
  explicit Mapped(const std::vector<std::pair<std::string, Shape>>& tensors) {
    std::uint8_t next = 0;
    for (const auto& [name, shape] : tensors) {
      Bytes values(element_count(shape));
      for (std::uint8_t& value : values) value = next++;
      source.add(name, dtype::u8, shape, bytes_of(values));
    }
  }

  /// Also checks that the map, in reverse, gives the source back.
  Checkpoint by(const std::string& map) const {
    Checkpoint result = forwards(map);
    const Checkpoint back = edit(result, {.settings = settings, .from_map = dir_ / "map.yaml"});
    CHECK(back.size() == source.size());
    for (const std::string& name : names_of(source)) {
      CAPTURE(name);
      CHECK(shape_of(back, name) == shape_of(source, name));
      CHECK(read_bytes(back, name) == read_bytes(source, name));
    }
    return result;
  }

  Checkpoint forwards(const std::string& map) const {
    return edit(source, {.settings = settings, .map = dir_.write("map.yaml", map)});
  }

  std::string refusal(const std::string& map) const {
    const Error error = failure_of([&] { forwards(map); });
    return concat(error.message(), "; ", error.hint());
  }

  Ferry ferry;
  Made source{ferry};
  Settings settings;

 private:
  TempDir dir_;
};

Bytes values_of(const Checkpoint& checkpoint, std::string_view name) { return read_as<std::uint8_t>(checkpoint, name); }

/// What one operation makes of a tensor that counts from 0.
std::pair<Shape, Bytes> after(const std::string& operation, const Shape& shape) {
  const Mapped one{{{"w", shape}}};
  const Checkpoint result = one.by(concat("rules: {from: w, to: v, do: ", operation, "}"));
  return {shape_of(result, "v"), values_of(result, "v")};
}

TEST_CASE("maps: each operation on one tensor gives what its description says") {
  using Result = std::pair<Shape, Bytes>;
  CHECK((after("transpose", {2, 3}) == Result{{3, 2}, {0, 3, 1, 4, 2, 5}}));
  CHECK((after("{transpose: [0, 2]}", {2, 1, 2}) == Result{{2, 1, 2}, {0, 2, 1, 3}}));
  CHECK((after("{permute: [1, 2, 0]}", {2, 1, 3}) == Result{{1, 3, 2}, {0, 3, 1, 4, 2, 5}}));
  CHECK((after("{reshape: {from: [2, -1], to: [-1, 2]}}", {2, 3}) == Result{{3, 2}, {0, 1, 2, 3, 4, 5}}));
  CHECK((after("{unsqueeze: [0, 2]}", {2}) == Result{{1, 2, 1}, {0, 1}}));
  CHECK((after("{squeeze: 1}", {2, 1}) == Result{{2}, {0, 1}}));
  CHECK((after("interleave", {6}) == Result{{6}, {0, 3, 1, 4, 2, 5}}));
  CHECK((after("deinterleave", {6}) == Result{{6}, {0, 2, 4, 1, 3, 5}}));
  CHECK((after("{interleave: {groups: 2, axis: 1}}", {1, 8}) == Result{{1, 8}, {0, 2, 1, 3, 4, 6, 5, 7}}));
  CHECK((after("swap_halves", {4}) == Result{{4}, {2, 3, 0, 1}}));
  CHECK((after("{pad: {from: 2, to: 3}}", {2, 2}) == Result{{3, 2}, {0, 1, 2, 3, 0, 0}}));
  const Mapped padded{{{"w", {5}}}};
  CHECK(values_of(padded.forwards("rules: {keep: w, do: {cut: {from: 4, to: 3}}}"), "w") == Bytes{0, 1, 2});
}

TEST_CASE("maps: joining goes by sizes from the config and by groups") {
  Mapped three{{{"q", {4}}, {"k", {2}}, {"v", {2}}}};
  three.settings = {{"config", "hidden_size=4\nnum_attention_heads=4\nnum_key_value_heads=2\n"}};
  const std::string start =
      "sizes: {kv: num_key_value_heads * head_dim}\nrules: {from: [q, k, v], to: qkv, do: {join: ";
  CHECK(values_of(three.by(start + "{shares: [2, 1, 1]}}}"), "qkv") == Bytes{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(values_of(three.by(start + "{sizes: [hidden_size, kv, kv], groups: 2}}}"), "qkv") ==
        Bytes{0, 1, 4, 6, 2, 3, 5, 7});
  CHECK_CONTAINS(three.refusal(start + "[2, kv, kv]}}"),
                 "line 2: tensor 'q': the shape [4] has 4 entries where the config gives 2");
  CHECK_CONTAINS(three.refusal(start + "[width, kv, kv]}}"), "the config does not give 'width'");
}

TEST_CASE("maps: stacking goes by number and misses none") {
  std::vector<std::pair<std::string, Shape>> experts;
  for (const int number : {10, 2, 0, 1, 3, 4, 5, 6, 7, 8, 9})
    experts.emplace_back(concat("e.", number, ".w"), Shape{1});
  const std::string map = "rules: {from: e.$n.w, to: all, do: {stack: n}}";
  CHECK(values_of(Mapped{experts}.by(map), "all") == Bytes{2, 3, 1, 4, 5, 6, 7, 8, 9, 10, 0});
  CHECK_CONTAINS(Mapped{experts}.refusal("rules: {from: e.$n.w, to: all, do: {stack: {over: n, count: 12}}}"),
                 "11 values where the config gives 12");
  experts.erase(experts.begin() + 1);
  CHECK_CONTAINS(Mapped{experts}.refusal(map), "$n = 2 is missing");
}

TEST_CASE("maps: loops and conditions and groups make names") {
  const Mapped blocks{{{"a.0.0.w", {1}}, {"a.0.1.w", {1}}, {"a.1.0.w", {1}}, {"a.1.1.deep.w", {1}}, {"rest", {1}}}};
  const Checkpoint result = blocks.by(R"(
sizes: {per_block: "2 if has('a.0.1.*') or has('b.2.*') else 1"}
rules:
  - for: {block: 2, part: per_block}
    under: {from: a., to: b.}
    rules: {from: "$block.$part.*", to: "$(per_block * block + part + 1).*"}
  - {if: "count('rest') == 0", drop: rest}
  - keep: rest
)");
  CHECK(names_of(result) == Names{"b.1.w", "b.2.w", "b.3.w", "b.4.deep.w", "rest"});
}

TEST_CASE("maps: a mistake is told with its line and its tensor") {
  const Mapped two{{{"a.w", {2, 3}}, {"b.w", {2, 3}}}};
  const std::vector<std::pair<std::string, std::string>> cases{
      {"rules:\n- keep: a.w", "has no place for 1 tensor: 'b.w'"},
      {"rules:\n- keep: a.w\n- {form: b.w, to: c}", "line 3: a rule cannot have the key 'form'; did you mean 'from'?"},
      {"rules:\n- keep: '*'\n  do: transpos", "line 3: there is no operation 'transpos'; did you mean 'transpose'?"},
      {"rules:\n- keep: '*'\n  do: {transpose: [0, 2]}", "line 2: tensor 'a.w': the shape [2, 3] has no axis 2"},
      {"rules:\n- keep: '*'\n  shape: [2, 4]", "tensor 'a.w': the shape [2, 3] should be [2, 4]"},
      {"rules:\n- keep: '*'\n  do: {interleave: 2 +}", "line 3: in '2 +': expected a number or a name at the end"},
      {"rules:\n- keep: '*'\n  do: {interleave: 1 / 0}", "divides by zero"},
      {"rules:\n- keep: '*'\n  do: {permute: [1, 1]}", "naming each of its axes once"},
      {"rules:\n- keep: '*'\n  do: stack", "line 3: 'stack' needs 'over'"},
      {"rules:\n- keep: *", "line 2: it is not YAML"},
      {"rules:\n- from: $x.w\n  to: w", "line 2: the placeholder 'x' is on only one side"},
      {"rules:\n- from: '{x}.w'\n  to: '{x}.v'", "write a placeholder as $name"},
      {"rules:\n- {from: [a.w, b.w], to: c}", "1 name for 2 tensors; add 'join' or 'split'"},
      {"rules:\n- {from: [a.w, c.w], to: c, do: join}\n- keep: b.w",
       "line 2: tensor 'a.w': it goes with 'c.w', which is missing"},
      {"rules:\n- {from: a.w, to: c}\n- {from: b.w, to: c}", "'a.w' and 'b.w' would both become 'c'"},
      {"rules:\n- keep: a.w\n- drop_zeros: b.w", "line 3: tensor 'b.w': the other layout has no place for it"},
      {"rules: {keep: '*'}\nrules: {keep: a}", "line 2: the key 'rules' is there twice"},
      {"requires: {that: 1 > 2, else: it is too small}\nrules: {keep: '*'}", "it is too small"},
      {"model_types: llama\nrules: {keep: '*'}", "is for the model types 'llama'"},
      {"# nothing", "it is empty"},
  };
  for (const auto& one : cases) CHECK_CONTAINS(two.refusal(one.first), one.second);
}

TEST_CASE("maps: a small file cannot ask for endless work") {
  const Mapped one{{{"w", {2}}}};
  std::string doubling = "sizes: {}\nrules:\n- &r0 {keep: w}\n";
  for (int level = 1; level < 40; ++level)
    doubling += concat("- &r", level, " {rules: [*r", level - 1, ", *r", level - 1, "]}\n");
  CHECK_CONTAINS(one.refusal(doubling), "with its aliases");
  CHECK_CONTAINS(one.refusal("rules: &all [{rules: *all}]"), "nested more than");
  CHECK_CONTAINS(one.refusal("rules: " + std::string(100'000, '[')), "line 1");
  CHECK_CONTAINS(one.refusal("rules: {for: {a: 1000000, b: 1000000}, if: 'false', keep: w}"), "with its loops");
  CHECK_CONTAINS(one.refusal("rules: {for: {a: 1000000000000, b: 0}, keep: w}"), "with its loops");
  CHECK_CONTAINS(one.refusal("rules: {keep: w, if: '" + std::string(400, '(') + "'}"), "expected a number");
  const Mapped empty{{{"w", {1ULL << 40U, 0}}}};
  CHECK_CONTAINS(empty.refusal("rules: {from: w, to: w.$n, do: {unstack: n}}"), "would become more than");
}

TEST_CASE("maps: scales are renamed with their weight, and are never left behind by a rearranged one") {
  Mapped quantised{{}};
  quantised.source.add("a.weight", dtype::f8_e4m3, {2, 2}).add("a.weight_scale_inv", dtype::f32, {1, 1});
  quantised.source.add("b.qweight", dtype::i32, {1, 2}).add("b.scales", dtype::f16, {1, 2});
  CHECK(names_of(quantised.by("rules: {from: $x.weight, to: model.$x.weight, shape: [8, 8]}")) ==
        Names{"model.a.weight", "model.a.weight_scale_inv", "model.b.qweight", "model.b.scales"});
  CHECK_CONTAINS(quantised.refusal("rules: {keep: $x.weight, do: transpose}"), "'a.weight' is quantised");
}

/// Draws operations that fit the shapes that the earlier ones leave.
class RandomRule {
 public:
  explicit RandomRule(unsigned seed) : chance_(seed) {
    for (std::uint64_t axis = 1 + below(3); axis > 0; --axis) shape_.push_back(2 * (1 + below(3)));
    const std::uint64_t parts = 1 + below(3);
    const std::uint64_t layers = 1 + below(3);
    std::string from;
    for (std::uint64_t part = 0; part < parts; ++part) {
      from += concat(part == 0 ? "" : ", ", "p", part, ".$n");
      for (std::uint64_t layer = 0; layer < layers; ++layer)
        tensors.emplace_back(concat('p', part, '.', layer), shape_);
    }
    add_some();
    const std::size_t axis = below(shape_.size());
    map = concat("rules:\n- from: [", from, "]\n  to: all\n  do:\n", std::exchange(map, {}), "  - join: {axis: ", axis,
                 ", groups: ", shape_[axis] % 2 == 0 ? 1 + below(2) : 1, "}\n");
    shape_[axis] *= parts;
    add_some();
    const std::size_t new_axis = below(shape_.size() + 1);
    map += concat("  - stack: {over: n, axis: ", new_axis, "}\n");
    shape_.insert(shape_.begin() + std::ptrdiff_t(new_axis), layers);
    add_some();
  }

  const Shape& shape() const { return shape_; }

  std::vector<std::pair<std::string, Shape>> tensors;
  std::string map;

 private:
  std::uint64_t below(std::uint64_t bound) { return chance_() % bound; }

  void add_some() {
    for (std::uint64_t left = below(3); left > 0; --left) map += concat("  - ", one(), '\n');
  }

  std::string one() {
    const Shape before = shape_;
    const std::size_t axis = below(shape_.size());
    const std::uint64_t kind = below(5);
    if (kind == 0 && shape_[axis] % 2 == 0) return concat("swap_halves: ", axis);
    if (kind == 1 && shape_[axis] % 2 == 0)
      return concat("interleave: {axis: ", axis, ", groups: ", shape_[axis] % 4 == 0 ? 2 : 1, '}');
    if (kind == 2) return concat("pad: {from: ", before[0], ", to: ", shape_[0] += below(3), '}');
    if (kind == 3) {
      std::shuffle(shape_.begin(), shape_.end(), chance_);
      return concat("reshape: {from: ", shape_text(before), ", to: ", shape_text(shape_), '}');
    }
    Shape axes(shape_.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::shuffle(axes.begin(), axes.end(), chance_);
    for (std::size_t at = 0; at < axes.size(); ++at) shape_[at] = before[axes[at]];
    return "permute: " + shape_text(axes);
  }

  std::minstd_rand chance_;
  Shape shape_;
};

TEST_CASE("maps: any operations are undone by their inverses") {
  for (unsigned seed = 1; seed <= 100; ++seed) {
    const RandomRule rule{seed};
    INFO(rule.map);
    Mapped random{{}};
    for (const auto& [name, shape] : rule.tensors)
      random.source.add(name, dtype::u16, shape,
                        random_bytes(2 * element_count(shape), seed + unsigned(random.source.size())));
    CHECK(shape_of(random.by(rule.map), "all") == rule.shape());
  }
}

}  // namespace
}  // namespace ferry::test
