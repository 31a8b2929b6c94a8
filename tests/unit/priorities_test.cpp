// Formats and locations that a program adds take their place among the built-in ones by priority.
#include "ferry/load.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

/// Takes any file for one tensor of bytes.
class Raw final : public TensorLoader {
 public:
  Match probe(const Input& /*input*/) const override { return Match::certain; }
  void load(const Input& input, Catalog& catalog) const override {
    catalog.add_dense("raw", dtype::u8, Shape{input.source.size()}, input.source, 0);
  }
};

/// Restores any tensor to one place.
class Pool final : public Location {
 public:
  std::string tag(const void* /*data*/) const override { return "pool"; }
  std::optional<Memory> restore(std::string_view /*tag*/, const Source& bytes) const override {
    *held = bytes.read_all();
    return Memory{held->data(), held};
  }

  std::shared_ptr<std::string> held = std::make_shared<std::string>();
};

TEST_CASE("a program's format and location go before the built-in ones only with a lower priority") {
  for (const std::int32_t priority : {10, 900}) {
    CAPTURE(priority);
    const bool goes_first = priority < 100;
    const auto pool = std::make_shared<Pool>();
    Plugin plugin;
    plugin.add_format<Raw>({.name = "raw", .priority = priority}, {});
    plugin.add_location({.name = "pool", .priority = priority}, pool);
    Ferry ferry;
    ferry.add_plugin(std::move(plugin));

    const Checkpoint checkpoint = ferry.open(fixture("small.safetensors"));
    CHECK(checkpoint.format() == (goes_first ? "raw" : "safetensors"));
    CHECK(ferry.open_memory(as_span(random_bytes(64, 1))).format() == "raw");
    const Buffer on_host = checkpoint.load(0);
    CHECK((on_host.data() == pool->held->data()) == goes_first);
    const Buffer in_pool = load_box(checkpoint, 0, {}, {.location = "pool"});
    CHECK(in_pool.data() == static_cast<void*>(pool->held->data()));

    Checkpoint made = ferry.create();
    made.add_tensor({"w", dtype::i32, Shape{}}, &priority);
    CHECK(made.tensor(0).location == (goes_first ? "pool" : "cpu"));
    CHECK(Ferry{}.open(fixture("small.safetensors")).format() == "safetensors");
  }
}

}  // namespace
}  // namespace ferry::test
