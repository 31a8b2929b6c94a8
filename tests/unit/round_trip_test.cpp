// Trees, ties and typed metadata through formats that have no place for them.
#include <cmath>
#include <deque>

#include "support/views.hpp"

namespace ferry::test {
namespace {

using Kind = Value::Kind;

/// A random tree whose tensors are random views of one storage.
class RandomCheckpoint {
 public:
  explicit RandomCheckpoint(unsigned seed) : random_(seed), storage_(random_bytes(1 << 16, seed)) {
    tree_ = Value::dict();
    tree_.append("step", Value::integer(seed));
    for (const char* key : {"a", "b", "c"}) tree_.append(key, node(key, 0));
  }

  Checkpoint open(Context& context) const {
    return open_described(context, storage_, [this](const Source& source, Catalog& catalog) {
      for (const View& view : views_)
        catalog.add_chunk(catalog.add_tensor({view.name, view.type, view.shape}), {source, view.offset, view.strides});
      catalog.set_tree(tree_);
    });
  }

 private:
  struct View {
    std::string name;
    Dtype type;
    Shape shape;
    Shape strides;
    std::uint64_t offset;
  };

  Value tensor(const std::string& name) {
    constexpr std::array types{dtype::f32, dtype::bf16, dtype::i64, dtype::i8, dtype::f64, dtype::f16};
    View view{name, types.at(random_() % types.size()), random_shape(60, random_), {}, random_() % 64};
    do {
      view.strides = random_strides(view.shape, random_);
    } while (strided_span(view.shape, view.strides) > 8000);
    if (!views_.empty() && random_() % 3 == 0) view = views_[random_() % views_.size()];
    view.name = name;
    views_.push_back(view);
    return Value::tensor(name, view.type == dtype::f32 ? random_() % 4 : 0);
  }

  Value leaf() {
    switch (random_() % 9) {
      case 0: return {};
      case 1: return Value::boolean(random_() % 2 == 0);
      case 2: return Value::integer(std::int64_t(std::uint64_t{random_()} << 32U) >> (random_() % 64));
      case 3:
        return Value::with_text(Kind::big_integer, concat(random_() % 2 == 0 ? "-" : "", 1 + random_() % 9,
                                                          hex(random_bytes(8 + random_() % 30, random_()))));
      case 4: return Value::real(std::array{double{NAN}, -HUGE_VAL, -0.0, 3.0, 1e300, 5e-324, 0.1}.at(random_() % 7));
      case 5: return Value::string(std::array{"", "$tensor", "权\"\\\n", "\xed\xa0\x80"}.at(random_() % 4));
      case 6: return Value::with_text(Kind::bytes, random_bytes(random_() % 5, random_()));
      case 7: return Value::with_text(Kind::symbol, "torch.bfloat16");
      default: return Value::with_items(Kind::set, {Value::integer(1), Value::string("x")});
    }
  }

  Value node(const std::string& path, int depth) {
    const unsigned choice = random_() % (depth < 4 ? 8 : 4);
    if (choice < 4) return choice < 2 ? tensor(path) : leaf();
    Value container = Value::with_items(choice == 4 ? Kind::list : choice == 5 ? Kind::tuple : Kind::dict);
    for (std::int64_t index = 0, count = std::int64_t(random_() % 4); index < count; ++index) {
      const bool has_name = container.is(Kind::dict) && random_() % 2 == 0;
      const std::string key = concat(!has_name ? "" : random_() % 4 == 0 ? "$" : "k.", index);
      if (container.is(Kind::dict)) container.items.push_back(has_name ? Value::string(key) : Value::integer(index));
      container.items.push_back(node(concat(path, '.', key), depth + 1));
    }
    return choice == 7 ? Value::object("collections.Counter", Value::tuple(), {}, container) : container;
  }

  std::mt19937 random_;
  std::string storage_;
  std::deque<View> views_;
  Value tree_;
};

std::vector<std::optional<std::size_t>> ties_of(const Checkpoint& checkpoint) {
  std::vector<std::optional<std::size_t>> ties;
  ties.reserve(checkpoint.size());
  for (std::size_t index = 0; index < checkpoint.size(); ++index) ties.push_back(checkpoint.tensor(index).tied_to);
  return ties;
}

TEST_CASE("random trees and views survive every writer") {
  const std::vector<SaveOptions> ways{
      {.format = "safetensors"},
      {.format = "torch-zip"},
      {.format = "torch-zip", .settings = {{"protocol", "5"}, {"alignment", "1"}}},
      {.format = "torch-stream"},
      {.format = "mega"},
      {.format = "mega", .max_shard_bytes = 100, .settings = {{"compression", "zstd"}, {"shuffle", "true"}}},
      {.format = "gguf"},
      {.format = "safetensors", .max_shard_bytes = 100},
      {.format = "torch-zip", .max_shard_bytes = 100}};
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const RandomCheckpoint generated{seed};
    Ferry ferry;
    const Checkpoint original = generated.open(ferry);
    for (std::size_t index = 0; index < ways.size(); ++index) {
      CAPTURE(index);
      SaveOptions way = ways[index];
      way.settings.emplace_back("with-values", "true");
      const TempDir dir;
      original.save(dir / "between/", way);
      check_same_tensors(ferry.open(dir / "between"), original);
      const Buffer file = ferry.open(dir / "between").save_to_memory({.format = "pt"});
      const Checkpoint back = ferry.open_memory(file.bytes());
      check_same_tensors(back, original);
      CHECK((back.tree() == original.tree()));
      CHECK((ties_of(back) == ties_of(original)));
    }

    // NumPy has no place for a tree, nor for BF16.
    const Buffer arrays = original.save_to_memory({.format = "npz", .dtype = "f64"});
    const Buffer widened = original.save_to_memory({.format = "safetensors", .dtype = "f64"});
    check_same_tensors(ferry.open_memory(arrays.bytes()), ferry.open_memory(widened.bytes()));
  }
}

std::string with_tree_metadata(const std::string& tree_metadata, const std::string& data = "ABAB") {
  std::string json = R"({"__metadata__":{"ferry.tree":)";
  append_json_string(json, tree_metadata);
  return safetensors_bytes(json + R"(},"m.a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},)"
                                  R"("m.b":{"dtype":"U8","shape":[2],"data_offsets":[2,4]}})",
                           data);
}

TEST_CASE("a plain state dict gets no tree") {
  const Ferry ferry;
  const Buffer tied = ferry.open(fixture("checkpoint.pt"), {.root = "model"}).save_to_memory({.format = "safetensors"});
  const std::string_view text{static_cast<const char*>(tied.data()), tied.size()};
  CHECK_CONTAINS(text, R"("ferry.tree":"{\"version\":1,\"ties\":[[\"embed.weight\",\"head.weight\"]]}")");
  const Buffer plain =
      ferry.open(fixture("checkpoint.pt"), {.root = "optimizer.state.0"}).save_to_memory({.format = "safetensors"});
  CHECK(std::string_view{static_cast<const char*>(plain.data()), plain.size()}.find("ferry.tree") == std::string::npos);
}

TEST_CASE("a tie is restored only while the bytes are equal") {
  const Ferry ferry;
  for (const std::string data : {"ABAB", "ABAC"}) {
    const std::string file = with_tree_metadata(R"({"version":1,"ties":[["m.a","m.b"]]})", data);
    const Buffer converted = ferry.open_memory(as_span(file)).save_to_memory({.format = "pt"});
    const Checkpoint back = ferry.open_memory(converted.bytes());
    CHECK(read_bytes(back, "m.a") + read_bytes(back, "m.b") == data);
    CHECK(tensor_named(back, "m.b").tied_to.has_value() == (data == "ABAB"));
  }
  CHECK(ferry.notices() == "note: tensor 'm.b' was tied to 'm.a' but differs now, so both are kept\n");
}

TEST_CASE("a tree follows tensors that another tool added or removed") {
  const Ferry ferry;
  const std::string file = with_tree_metadata(
      R"({"version":1,"tree":{"m":{"gone":{"$tensor":"m.gone"},"a":{"$tensor":"m.a"}},"l":[{"$tensor":"l.0"},8]}})");
  Value inner = Value::dict();
  inner.append("a", Value::tensor("m.a"));
  inner.append("b", Value::tensor("m.b"));
  Value expected = Value::dict();
  expected.append("m", inner);
  expected.append("l", Value::list({Value{}, Value::integer(8)}));
  CHECK((ferry.open_memory(as_span(file)).tree() == expected));
  CHECK_CONTAINS(ferry.notices(), "leaves them out: 'm.gone', 'l.0'");
  CHECK_CONTAINS(ferry.notices(), "added to the saved nesting: 'm.b'");
}

TEST_CASE("a tree that cannot be used costs no tensor and stays as metadata") {
  for (const char* tree_metadata : {"{", R"({"version":2,"tree":1})", R"({"version":1,"tree":{"$what":1}})",
                                    R"({"version":1,"tree":{"$bytes":"f"}})"}) {
    const Ferry ferry;
    const std::string file = with_tree_metadata(tree_metadata);
    const Checkpoint checkpoint = ferry.open_memory(as_span(file));
    CHECK(names_of(checkpoint) == Names{"m.a", "m.b"});
    CHECK(*checkpoint.metadata().find("ferry.tree") == Value::string(tree_metadata));
    CHECK_CONTAINS(ferry.notices(), "warning: cannot use the metadata 'ferry.tree'");
  }
}

TEST_CASE("typed metadata comes back typed from formats that hold only strings") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.set_metadata("format", Value::string("np"));
  checkpoint.set_metadata("layers", Value::unsigned_integer(32, 32));
  checkpoint.set_metadata("epsilon", Value::real(1e-5F, 32));
  checkpoint.set_metadata("ids", Value::list({Value::integer(-1, 8), Value::integer(127, 8)}));
  checkpoint.set_metadata("mixed", Value::list({Value::list({Value::unsigned_integer(UINT64_MAX, 64)}),
                                                Value::with_text(Kind::list, "i16")}));
  checkpoint.set_metadata("flag", Value::boolean(true));
  for (const char* format : {"safetensors", "pt"}) {
    const Buffer file = checkpoint.save_to_memory({.format = format});
    CHECK((ferry.open_memory(file.bytes()).metadata() == checkpoint.metadata()));
    CHECK_CONTAINS(std::string(static_cast<const char*>(file.data()), file.size()), R"("ids":"[-1,127]")");
  }
  checkpoint.save_to_memory({.format = "torch-stream"});
  CHECK_CONTAINS(ferry.notices(), "stores no metadata; dropped 'layers'");
}

}  // namespace
}  // namespace ferry::test
