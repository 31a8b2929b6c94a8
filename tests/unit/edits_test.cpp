#include "ferry/edits.hpp"

#include <cmath>

#include "ferry/load.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

using Halves = std::vector<std::uint16_t>;

std::string refusal(const Checkpoint& checkpoint, const Edits& edits) {
  const Error error = failure_of([&] { edit(checkpoint, edits); });
  return concat(error.message(), "; ", error.hint());
}

Value dict_of(const std::vector<std::pair<std::string, Value>>& entries) {
  Value dict = Value::dict();
  for (const auto& [key, value] : entries) dict.append(key, value);
  return dict;
}

/// Adds to each tensor its operands' tensors of that name, or else 1. All must be F32 or BF16.
class Adder final : public Transform {
 public:
  bool apply(const TransformInput& given, Catalog& catalog) const override {
    for (std::size_t index = 0; index < given.checkpoint.size(); ++index) {
      const TensorInfo tensor = given.checkpoint.tensor(index);
      auto sum = std::make_unique<Held>(value_of(given.checkpoint, index) + (given.operands.empty() ? 1.0F : 0.0F));
      for (const Operand& operand : given.operands)
        sum->value += float(operand.strength) * value_of(operand.checkpoint, *operand.checkpoint.find(tensor.name));
      catalog.add_dense(tensor.name, dtype::f32, {1}, catalog.compute(sizeof(float), {}, std::move(sum)), 0);
    }
    return true;
  }

 private:
  struct Held : ComputedBytes {
    explicit Held(float first) : value(first) {}
    void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
      std::memcpy(buffer.data(), reinterpret_cast<const char*>(&value) + offset, buffer.size());
    }
    float value;
  };

  static float value_of(const CheckpointView& checkpoint, std::size_t index) {
    const std::string bytes = checkpoint.tensor_source(index).read_all();
    return load_le<float>((std::string(sizeof(float) - bytes.size(), '\0') + bytes).data());
  }
};

void add_adder(Context& context, bool on_request) {
  Plugin plugin;
  About about{.name = "adder", .summary = "Adds"};
  about.flags = on_request ? FERRY_EXTENSION_ON_REQUEST : 0;
  plugin.add_transform(about, std::make_shared<Adder>());
  context.add_plugin(std::move(plugin));
}

TEST_CASE("edits: each rule sees the names that the earlier ones leave") {
  const Ferry ferry;
  Made made{ferry};
  made.add("module.h.0.w", {1}).add("module.h.10.w", {2}).add("module.h.10.b", {3}).add("step", {4});
  const Checkpoint edited = edit(made, {.includes = {"module.*"},
                                        .excludes = {"*.b"},
                                        .stripped_prefixes = {"module."},
                                        .renames = {{R"(^h\.(\d+))", R"(layers.\1)"}, {"w$", "weight"}},
                                        .added_prefix = "model.",
                                        .dtype = "f64",
                                        .kept = {"model.layers.0.weight"}});
  CHECK(dtypes_of(edited) == "model.layers.0.weight:F32 model.layers.10.weight:F64");
  CHECK(read_as<double>(edited, "model.layers.10.weight") == std::vector{2.0});
  CHECK(names_of(made).size() == 4);
}

TEST_CASE("edits: a rule that matches nothing or makes a bad name is an error") {
  const Ferry ferry;
  Made made{ferry};
  made.add("a.weight", {1}).add("b.weight", {2});
  CHECK_CONTAINS(refusal(made, {.includes = {"a.*", "weight"}}), "did you mean '*weight'?");
  CHECK_CONTAINS(refusal(made, {.excludes = {"c*"}}), "--exclude 'c*' matches no tensor");
  CHECK_CONTAINS(refusal(made, {.excludes = {"*"}}), "no tensor is left");
  CHECK_CONTAINS(refusal(made, {.excludes = {"a.*"}, .stripped_prefixes = {"a."}}), "the names are like 'b.weight'");
  CHECK_CONTAINS(refusal(made, {.stripped_prefixes = {"a"}}), "did you mean 'a.'?");
  CHECK_CONTAINS(refusal(made, {.renames = {{"^c", "d"}}}), "--rename '^c' matches no tensor");
  CHECK_CONTAINS(refusal(made, {.renames = {{"^[ab]", "c"}}}),
                 "'a.weight' and 'b.weight' would both be called 'c.weight'");
  CHECK_CONTAINS(refusal(made, {.renames = {{"a.*", ""}}}), "leaves nothing of the name 'a.weight'");
  CHECK_CONTAINS(refusal(made, {.renames = {{"(a", "b"}}}), "missing )");
  CHECK_CONTAINS(refusal(made, {.renames = {{"(a)", R"(\2)"}}}), "RE2's syntax");
  CHECK_CONTAINS(refusal(made, {.renames = {{"(a)", "$1x"}}}), R"(write \1)");
  CHECK_CONTAINS(refusal(made, {.dtype = "f16", .kept = {"c"}}), "--keep 'c' matches no tensor");
  CHECK_CONTAINS(refusal(made, {.kept = {"a.*"}}), "no effect without a cast");
  CHECK_CONTAINS(refusal(made, {.metadata = {{"ferry.tree", "{}"}}}), "cannot set 'ferry.tree'");
}

TEST_CASE("edits: a pattern that would make a backtracking matcher hang is answered") {
  const Ferry ferry;
  Made made{ferry};
  made.add(std::string(100'000, 'a'), {1});
  CHECK_CONTAINS(refusal(made, {.renames = {{"(a+)+b", "c"}}}), "matches no tensor");
}

TEST_CASE("edits: the tree follows renames and drops") {
  const Ferry ferry;
  Made made{ferry};
  made.add("net.module.w", {1}).add("net.module.b", {2}).add("moments.0", {3}).add("moments.1", {4});
  const auto parameter = [](const char* name) { return Value::tensor(name, FERRY_ROLE_PARAMETER); };
  const Value net = dict_of({{"module.w", parameter("net.module.w")}, {"module.b", parameter("net.module.b")}});
  const Value moments = Value::list({Value::tensor("moments.0"), Value::tensor("moments.1")});
  const Value epoch = Value::integer(3);
  made.set_tree(dict_of({{"net", net}, {"moments", moments}, {"epoch", epoch}}));

  CHECK(edit(made, {.excludes = {"moments.0"}, .renames = {{R"(module\.)", ""}}}).tree() ==
        dict_of({{"net", dict_of({{"w", parameter("net.w")}, {"b", parameter("net.b")}})},
                 {"moments", Value::list({{}, Value::tensor("moments.1")})},
                 {"epoch", epoch}}));
  CHECK(edit(made, {.includes = {"net.*", "epoch"}, .stripped_prefixes = {"net.module."}}).tree() ==
        dict_of({{"w", parameter("w")}, {"b", parameter("b")}, {"epoch", epoch}}));
  // The name of a dropped tensor is free for another.
  CHECK(edit(made, {.includes = {"*.w"}, .renames = {{"w$", "b"}}}).tree() ==
        dict_of({{"net", dict_of({{"module.b", parameter("net.module.b")}})}}));
  CHECK_CONTAINS(refusal(made, {.renames = {{"moments.0", "epoch"}}}), "'epoch' is also a part of the tree");

  Made listed{ferry};
  listed.add("0", {1}).add("1", {2}).set_tree(Value::list({Value::tensor("0"), Value::tensor("1")}));
  CHECK(edit(listed, {.added_prefix = "t"}).tree() ==
        dict_of({{"t0", Value::tensor("t0")}, {"t1", Value::tensor("t1")}}));
}

TEST_CASE("edits: scales are taken and renamed and dropped with their weight") {
  const Ferry ferry;
  Made made{ferry};
  made.add("a.weight", dtype::f8_e4m3, {2}).add("a.weight_scale_inv", {1}).add("a.input_scale", {1});
  made.add("b.qweight", dtype::i32, {2}).add("b.scales", {1}).add("b.bias", {1});
  CHECK(names_of(edit(made, {.includes = {"*.weight"}})) == Names{"a.weight", "a.weight_scale_inv", "a.input_scale"});
  CHECK(names_of(edit(made, {.excludes = {"*weight"}})) == Names{"b.bias"});
  CHECK(names_of(edit(made, {.renames = {{R"(^a\.weight$)", "x.weight"}, {R"(^b\.qweight$)", "y.qweight"}}})) ==
        Names{"x.weight", "x.weight_scale_inv", "x.input_scale", "y.qweight", "y.scales", "b.bias"});
  edit(made, {.renames = {{"scale_inv", "scale"}}});
  CHECK(ferry.notices().empty());

  edit(made, {.excludes = {"b.scales"}});
  CHECK_CONTAINS(ferry.notices(), "warning: the rules part quantised weights from their scales ('b.scales')");
  CHECK_CONTAINS(refusal(made, {.renames = {{"scale_inv", "factor"}}, .dtype = "bf16"}), "'a.weight_scale_inv'");
}

TEST_CASE("edits: dropped ties come back with their places in the tree") {
  const Ferry ferry;
  Made made{ferry};
  made.add("heads.0", {1, 2}).tie("wte.weight").add("other", {1, 2});
  const Value tree = dict_of({{"heads", Value::list({Value::tensor("heads.0")})},
                              {"wte.weight", Value::tensor("wte.weight")},
                              {"other", Value::tensor("other")}});
  made.set_tree(tree);
  const Checkpoint edited = edit(made, {.drop_ties = true});
  CHECK(names_of(edited) == Names{"wte.weight", "other"});
  const Buffer saved = edited.save_to_memory({.format = "safetensors", .dtype = "f64"});
  const Checkpoint back = ferry.open_memory(saved.bytes());
  CHECK(back.tree() == tree);
  CHECK(tensor_named(back, "heads.0").tied_to == back.find("wte.weight"));
  CHECK(read_as<double>(back, "heads.0") == std::vector{1.0, 2.0});

  // A flat format repeats the bytes of a tie, and only records it.
  const Buffer repeated = made.save_to_memory({.format = "safetensors"});
  CHECK(names_of(edit(ferry.open_memory(repeated.bytes()), {.drop_ties = true})).size() == 2);
}

TEST_CASE("edits: packed weights that are kept are not cast and nor are their scales") {
  const Ferry ferry;
  Made made{ferry};
  made.add("gptq.qweight", dtype::i32, {2}).add("gptq.scales", dtype::f16, {2}).add("gptq.bias", dtype::f16, {2});
  made.add("bnb.weight", dtype::f32, {2}).add("bnb.weight.absmax", {1});
  made.add("mx_blocks", dtype::u8, {2}).add("mx_scales", {1});
  made.add("nv.weight", dtype::u8, {2}).add("nv.weight_scale", dtype::f8_e4m3, {1}).add("nv.weight_scale_2", {1});
  CHECK(dtypes_of(edit(made, {.dtype = "bf16", .cast_all = true, .settings = {{"packed", "keep"}}})) ==
        replaced(dtypes_of(made), "bias:F16", "bias:BF16"));
  CHECK_CONTAINS(ferry.notices(), "kept the dtype of 5 tensors, as part of weights that stay quantised");
}

TEST_CASE("edits: keeping one name of a tie keeps the tie") {
  const Ferry ferry;
  Made made{ferry};
  made.add("embed", {1}).tie("head").add("w", {1});
  const Checkpoint edited = edit(made, {.dtype = "bf16", .kept = {"head"}});
  CHECK(dtypes_of(edited) == "embed:F32 head:F32 w:BF16");
  CHECK(tensor_named(edited, "head").tied_to == 0);
}

TEST_CASE("edits: overflow fails or saturates or gives infinity") {
  const Ferry ferry;
  Made made{ferry};
  made.add("w", {1, 65519, 65520, -3.4e38F, INFINITY}).add("d", dtype::f64, {2}, bytes_of<double>({-1e300, HUGE_VAL}));
  const auto cast = [&](const char* type, OnOverflow policy) {
    return edit(made, {.dtype = type, .on_overflow = policy});
  };
  CHECK(failure_of([&] { read_bytes(cast("f16", OnOverflow::error), "w"); }).code() == Errc::overflow);
  CHECK(read_as<std::uint16_t>(cast("f16", OnOverflow::saturate), "w") ==
        Halves{0x3C00, 0x7BFF, 0x7BFF, 0xFBFF, 0x7C00});
  CHECK(read_as<std::uint16_t>(cast("f16", OnOverflow::infinity), "w") ==
        Halves{0x3C00, 0x7BFF, 0x7C00, 0xFC00, 0x7C00});
  CHECK(read_as<std::uint16_t>(cast("bf16", OnOverflow::saturate), "d") == Halves{0xFF7F, 0x7F80});
  CHECK(read_as<std::uint32_t>(cast("f32", OnOverflow::saturate), "d") ==
        std::vector<std::uint32_t>{0xFF7FFFFF, 0x7F800000});
}

TEST_CASE("edits: what a step works out in F32 is rounded once to the type that it would have had") {
  Ferry ferry;
  add_adder(ferry, true);
  Made base{ferry};
  base.add("a", dtype::bf16, {1}, bytes_of(Halves{0x3F80})).add("b", dtype::bf16, {1}).add("gate", {1});
  Made change{ferry};
  change.add("a", {0x1p-11F}).add("b", {0}).add("gate", {0});
  const std::vector<EditStep> steps{{"adder", {{.strength = 2, .checkpoint = &change}, {"never opened", 0}}}};
  CHECK(dtypes_of(edit(base, {.steps = steps})) == "a:BF16 b:BF16 gate:F32");
  // By way of BF16 the last bit would be lost.
  const Checkpoint halved = edit(base, {.steps = steps, .dtype = "f16"});
  CHECK(dtypes_of(halved) == "a:F16 b:F16 gate:F32");
  CHECK(read_as<std::uint16_t>(halved, "a") == Halves{0x3C01});
  std::string report;
  halved.save_to_memory({.format = "safetensors", .report = &report});
  CHECK_CONTAINS(report, R"("actions":["folded","cast"])");
}

TEST_CASE("edits: an operand that is far larger than its file is refused") {
  Ferry ferry;
  add_adder(ferry, true);
  const std::string bytes(4, '\0');
  const Checkpoint vast = open_described(ferry, bytes, [](const Source& source, Catalog& catalog) {
    catalog.add_chunk(catalog.add_tensor({"w", dtype::f32, Shape{1ULL << 40U}}), {source, 0, Shape{0}});
  });
  CHECK_CONTAINS(refusal(Made{ferry}, {.steps = {{"adder", {{.checkpoint = &vast}}}}}), "expansion");
}

TEST_CASE("edits: an automatic transform runs once however often a checkpoint is edited and saved") {
  Ferry ferry;
  add_adder(ferry, false);
  Made made{ferry};
  made.add("w", {1});
  const Checkpoint edited = edit(edit(made, {}), {.added_prefix = "m.", .dtype = "f32"});
  const Buffer saved = edited.save_to_memory({.format = "safetensors", .dtype = "f64"});
  CHECK(read_as<double>(ferry.open_memory(saved.bytes()), "m.w") == std::vector{2.0});
}

TEST_CASE("edits: the result outlives its source and any box of it can be read") {
  const TempDir dir;
  const Ferry ferry;
  // The code 0x38 is 1.
  Made{ferry}
      .add("weight", dtype::f8_e4m3, {3, 3}, std::string(9, '\x38'))
      .add("weight_scale", dtype::f32, {2, 2}, bytes_of<float>({1, 2, 3, 4}))
      .save(dir / "in.safetensors");
  const Checkpoint edited =
      edit(ferry.open(dir / "in.safetensors"), {.dtype = "f32", .settings = {{"fp8-block", "2x2"}}});
  CHECK(load_box(edited, 0, {{1, 1}, {2, 2}}).text() == bytes_of<float>({1, 2, 3, 4}));
  CHECK(edited.tensor_source(0).read(5, 6) == bytes_of<float>({1, 1, 2}).substr(5, 6));
}

TEST_CASE("edits: a metadata key keeps its type") {
  const Ferry ferry;
  Made made{ferry};
  made.set_metadata("count", Value::unsigned_integer(1, 32));
  CHECK(edit(made, {.metadata = {{"count", "7"}, {"new", "7"}}}).metadata() ==
        dict_of({{"count", Value::unsigned_integer(7, 32)}, {"new", Value::string("7")}}));
  CHECK_CONTAINS(refusal(made, {.metadata = {{"count", "-1"}}}), "has the type u32");
}

}  // namespace
}  // namespace ferry::test
