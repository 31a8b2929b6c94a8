// The block reader and the LoRA reader.
#include <mutex>

#include "ferry/edits.hpp"
#include "ferry/lora.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

using Floats = std::vector<float>;

/// Each tensor's bytes are its name. The names must outlive it.
Checkpoint named(const Context& context, const Names& names) {
  Checkpoint checkpoint = context.create();
  for (const std::string& name : names) checkpoint.add_tensor({name, dtype::u8, Shape{name.size()}}, name.data());
  return checkpoint;
}

/// "stack number: key key; ...", with the peripheral tensors last.
std::string outline(const Names& names, const BlockOptions& options = {}) {
  const BlockReader blocks{named(Ferry{}, names), options};
  std::string text;
  for (std::size_t index = 0; index <= blocks.size(); ++index) {
    const BlockInfo block = blocks.block(index < blocks.size() ? index : peripheral);
    text += index < blocks.size() ? concat(block.stack, ' ', block.number, ':') : "rest:";
    for (const std::size_t tensor : block.tensors) text += concat(' ', blocks.place(tensor).key);
    text += index < blocks.size() ? "; " : "";
  }
  return text;
}

TEST_CASE("tensors are grouped by the usual block names and blocks go by number") {
  CHECK(outline({"model.layers.10.w", "model.norm.w", "model.layers.2.w", "model.layers.2.experts.7.w", "lm_head.w"}) ==
        "layers 2: layers.2.w layers.2.experts.7.w; layers 10: layers.10.w; rest: norm.w lm_head.w");
  CHECK(outline({"transformer.h.0.w", "depth.0.w", "h.1x.w", "h.99999999999999999999.w"}) ==
        "h 0: h.0.w; rest: depth.0.w h.1x.w h.99999999999999999999.w");
  CHECK(outline({"module._orig_mod.blk.0.w", "model."}) == "blk 0: blk.0.w; rest: model.");
  CHECK(outline({"video_model.blocks.0.modulation.modulation"}) == "blocks 0: blocks.0.modulation; rest:");
  CHECK(outline({}) == "rest:");
}

TEST_CASE("several stacks stay apart and a block is found by its stack and number") {
  const Names names{"encoder.block.1.layer.0.w", "decoder.block.0.layer.1.w", "encoder.block.0.layer.1.w"};
  const BlockReader blocks{named(Ferry{}, names)};
  REQUIRE(blocks.size() == 3);
  CHECK(blocks.find_block(1, "encoder.block") == 1);
  CHECK(blocks.find_block(0, "decoder.block") == 2);
  CHECK_CONTAINS(failure_of([&] { blocks.find_block(0); }).hint(), "'encoder.block', 'decoder.block'");
  CHECK(failure_of([&] { blocks.find_block(1, "decoder.block"); }).code() == Errc::not_found);
  CHECK(failure_of([&] { blocks.block(3); }).code() == Errc::invalid_argument);
  CHECK(outline({"double_blocks.0.w", "single_blocks.0.w"}) ==
        "double_blocks 0: double_blocks.0.w; single_blocks 0: single_blocks.0.w; rest:");
}

TEST_CASE("a pattern and prefixes can be given") {
  const Names names{"model.net.stage_3.blocks.0.w", "model.net.upstage_1.w"};
  CHECK(outline(names, {.pattern = "stage_N", .prefixes = Names{"net.", "model."}}) ==
        "stage 3: stage_3.blocks.0.w; rest: upstage_1.w");
  CHECK(outline(names, {.pattern = "x.N *stage_N", .prefixes = Names{}}) ==
        "model.net.stage 3: model.net.stage_3.blocks.0.w; model.net.upstage 1: model.net.upstage_1.w; rest:");
  CHECK_CONTAINS(failure_of([&] { outline(names, {.pattern = "blocks\\.(\\d+)"}); }).message(), "is no block pattern");
  CHECK_CONTAINS(failure_of([&] { outline(names, {.pattern = "layers.N"}); }).message(), "no key matches");
}

TEST_CASE("a tensor is found by its name or its key or under another wrapper") {
  const Names names{"head", "model.diffusion_model.blocks.4.w"};
  const BlockReader blocks{named(Ferry{}, names)};
  for (const char* key : {"model.diffusion_model.blocks.4.w", "blocks.4.w", "diffusion_model.blocks.4.w"})
    CHECK(blocks.find(key) == 1);
  CHECK_FALSE(blocks.find("blocks.5.w"));
  CHECK(blocks.place(1).block == blocks.find_block(4));
  CHECK(blocks.place(0).block == peripheral);
}

TEST_CASE("two models whose keys would clash keep their prefixes") {
  const Names names{"model.blocks.0.a", "model.blocks.0.b", "video_model.blocks.0.a", "module.head"};
  CHECK(outline(names) ==
        "model.blocks 0: model.blocks.0.a model.blocks.0.b; video_model.blocks 0: video_model.blocks.0.a; rest: head");
  const Ferry ferry;
  const BlockReader blocks{named(ferry, names)};
  CHECK(blocks.find("video_model.blocks.0.a") == 2);
  CHECK_FALSE(blocks.find("blocks.0.a"));
  CHECK_FALSE(blocks.find("video_model.blocks.0.b"));
  CHECK_CONTAINS(ferry.notices(), "keep the prefix 'model.', 'video_model.'");
}

/// Bytes from 'a' on, which note each read of them.
class Watched final : public ComputedBytes {
 public:
  Watched(std::string& reads, std::uint64_t failing) : reads_(reads), failing_(failing) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    if (offset == failing_) throw Error(Errc::io, "a bad sector");
    const std::lock_guard lock{mutex_};
    reads_ += char('0' + offset);
    buffer[0] = std::byte('a' + offset);
  }

 private:
  std::string& reads_;
  std::uint64_t failing_;
  mutable std::mutex mutex_;
};

/// Three blocks of two tensors of one byte, which lie last first.
Checkpoint watched(Context& context, std::string& reads, std::uint64_t failing = 6) {
  static const std::string file = "file";
  return open_described(context, file, [&reads, failing](const Source& /*source*/, Catalog& catalog) {
    const Source bytes = catalog.compute(6, {}, std::make_unique<Watched>(reads, failing));
    for (std::uint64_t index = 0; index < 6; ++index)
      catalog.add_dense(concat("blocks.", index / 2, ".w", index % 2), dtype::u8, {1}, bytes, 5 - index);
  });
}

TEST_CASE("a block is read in file order and a prefetched one only once") {
  Ferry ferry{1};
  std::string reads;
  std::vector<BlockTensor> first;
  {
    const BlockReader blocks{watched(ferry, reads), {.prefetch_next = true}};
    CHECK(reads.empty());
    first = blocks.load(0);
    CHECK(first[1].key == "blocks.0.w1");
    std::array<std::byte, 2> memory{};
    blocks.read(1, {{&memory[0], 1}, {&memory[1], 1}});
    CHECK(memory == std::array{std::byte{'d'}, std::byte{'c'}});
    CHECK_CONTAINS(failure_of([&] { blocks.read(1, {memory}); }).message(), "has 2 tensors, not 1");
  }
  CHECK(reads == "452301");
  CHECK(concat(first[0].buffer.text(), first[1].buffer.text()) == "fe");
}

TEST_CASE("a failed prefetch is reported by the load of that block and no other") {
  Ferry ferry;
  std::string reads;
  const BlockReader blocks{watched(ferry, reads, 2)};
  blocks.prefetch(1);
  blocks.prefetch(2);
  CHECK(blocks.load(2)[0].buffer.text() == "b");
  CHECK_CONTAINS(failure_of([&] { blocks.load(1); }).message(), "a bad sector");
  blocks.prefetch(0);
  std::array<std::byte, 2> memory{};
  CHECK_CONTAINS(failure_of([&] { blocks.read(0, {memory, memory}); }).message(), "has 1 bytes, but the buffer 2");
}

TEST_CASE("a block goes to the location that is asked for and is verified") {
  const Ferry ferry;
  const Names names{"blocks.0.weight"};
  const BlockReader nowhere{named(ferry, names), {.loading = {.location = "meta"}}};
  CHECK(nowhere.load(0)[0].buffer.data() == nullptr);
  std::string memory(names[0].size(), ' ');
  nowhere.prefetch(0);
  nowhere.read(0, {std::as_writable_bytes(std::span{memory})});
  CHECK(memory == names[0]);

  const std::string values = "the values";
  Checkpoint made = ferry.create();
  made.add_tensor({names[0], dtype::u8, Shape{values.size()}}, values.data());
  const std::string file = replaced(std::string{made.save_to_memory({.format = "pt"}).text()}, values, "THE values");
  CHECK(failure_of([&] { BlockReader{ferry.open_memory(as_span(file))}.load(0); }).code() == Errc::checksum);
}

struct Matrix {
  std::string name;
  Shape shape;
  Floats values;
};

std::string saved(const Context& context, const std::string& path, const std::vector<Matrix>& matrices) {
  Checkpoint checkpoint = context.create();
  for (const Matrix& one : matrices) checkpoint.add_tensor({one.name, dtype::f32, one.shape}, one.values.data());
  checkpoint.save(path);
  return path;
}

Floats values_of(const BlockTensor& tensor) {
  const auto* values = static_cast<const float*>(tensor.buffer.data());
  return {values, values + element_count(tensor.info.shape)};
}

struct Adapted {
  Ferry ferry;
  TempDir dir;
  std::string base = saved(ferry, dir / "base.safetensors",
                           {{"model.blocks.0.self_attn.q.weight", {2, 2}, {1, 0, 0, 1}},
                            {"model.blocks.1.self_attn.q.weight", {2, 2}, {2, 0, 0, 2}},
                            {"model.blocks.1.self_attn.q.bias", {2}, {1, 1}},
                            {"model.norm.weight", {2}, {1, 1}}});
  std::string comfy = saved(ferry, dir / "comfy.safetensors",
                            {{"diffusion_model.blocks.1.self_attn.q.lora_down.weight", {1, 2}, {1, 2}},
                             {"diffusion_model.blocks.1.self_attn.q.lora_up.weight", {2, 1}, {3, 4}},
                             {"diffusion_model.blocks.1.self_attn.q.alpha", {}, {4}},
                             {"diffusion_model.blocks.1.self_attn.q.diff_b", {2}, {5, 6}},
                             {"diffusion_model.norm.diff", {2}, {7, 8}}});
  std::string kohya = saved(ferry, dir / "kohya.safetensors",
                            {{"lora_unet_blocks_1_self_attn_q.lora_down.weight", {1, 2}, {1, 0}},
                             {"lora_unet_blocks_1_self_attn_q.lora_up.weight", {2, 1}, {0, 1}}});
};

TEST_CASE_FIXTURE(Adapted, "the LoRA reader gives each adapter's entries by the blocks of the base") {
  const BlockReader model{ferry.open(base)};
  const LoraReader lora{ferry, {{dir / "absent", 0}, {comfy, 0.5}, {kohya, 2}, {comfy, -1}}, {.base = &model}};
  REQUIRE(lora.blocks().size() == 2);
  CHECK(lora.load(0).empty());
  const std::vector<LoraEntry> entries = lora.load(1);
  REQUIRE(entries.size() == 3);
  for (std::size_t at = 0; at < entries.size(); ++at) {
    CHECK(entries[at].key == "blocks.1.self_attn.q.weight");
    CHECK(entries[at].adapter == at + 1);
    CHECK(entries[at].strength == std::array{0.5, 2.0, -1.0}[at]);
    CHECK(entries[at].alpha == std::array{4, 1, 4}[at]);
    CHECK(entries[at].scale == entries[at].alpha);
    CHECK(entries[at].rank == 1);
    CHECK_FALSE(entries[at].diff);
  }
  CHECK(values_of(*entries[0].a) == Floats{1, 2});
  CHECK(values_of(*entries[0].b) == Floats{3, 4});
  CHECK(values_of(*entries[0].diff_b) == Floats{5, 6});
  CHECK(values_of(*entries[1].b) == Floats{0, 1});
  // The same memory shows that the file was opened once.
  CHECK(entries[2].a->buffer.data() == entries[0].a->buffer.data());

  const std::vector<LoraEntry> rest = lora.load(peripheral);
  REQUIRE(rest.size() == 2);
  CHECK(rest[0].key == "norm.weight");
  CHECK(values_of(*rest[0].diff) == Floats{7, 8});
  CHECK_FALSE(rest[0].a);
  CHECK(lora.find("model.blocks.1.self_attn.q.weight").size() == 3);
  CHECK(lora.find("blocks.0.self_attn.q.weight").empty());
  CHECK(failure_of([&] { lora.entries(2); }).code() == Errc::invalid_argument);
}

TEST_CASE_FIXTURE(Adapted, "without a base the LoRA reader has only the adapters' blocks") {
  const LoraReader lora{ferry, {{comfy}}};
  REQUIRE(lora.blocks().size() == 1);
  CHECK(lora.load(lora.blocks().find_block(1)).at(0).key == "blocks.1.self_attn.q.weight");
  CHECK(lora.find("diffusion_model.norm.weight").at(0).block == peripheral);
  CHECK(LoraReader{ferry, {{comfy, 0}}}.load(peripheral).empty());
}

TEST_CASE_FIXTURE(Adapted, "an adapter's tensor that fits nothing is an error unless it is skipped") {
  const BlockReader model{ferry.open(base)};
  const std::string other =
      saved(ferry, dir / "other.safetensors", {{"norm.diff", {2}, {1, 1}}, {"gate.diff", {1}, {1}}});
  CHECK_CONTAINS(failure_of([&] { LoraReader{ferry, {{other}}, {.base = &model}}; }).message(), "gate.diff");
  CHECK(LoraReader{ferry, {{other}}, {.base = &model, .skip_unmatched = true}}.entries(peripheral).size() == 1);
  CHECK_CONTAINS(ferry.notices(), "gate.diff");
}

TEST_CASE_FIXTURE(Adapted, "the blocks of an edited checkpoint have the adapters folded in") {
  const BlockReader model{edit(ferry.open(base), {.adapters = {{comfy, 0.5}, {kohya, 2}}}), {.prefetch_next = true}};
  CHECK(values_of(model.load(0).at(0)) == Floats{1, 0, 0, 1});
  const std::vector<BlockTensor> block = model.load(1);
  const auto values_at = [&](const char* key) { return values_of(block.at(model.place(*model.find(key)).position)); };
  CHECK(values_at("blocks.1.self_attn.q.weight") == Floats{2 + 2 * 3, 2 * 6, 2 * 4 + 2, 2 + 2 * 8});
  CHECK(values_at("blocks.1.self_attn.q.bias") == Floats{3.5, 4});
  CHECK(values_of(model.load(peripheral).at(0)) == Floats{4.5, 5});
}

extern "C" int stream_from_c(const char* base, const char* adapter, const char* destination);

TEST_CASE_FIXTURE(Adapted, "the block reader and LoRA reader and writer work from C") {
  REQUIRE(stream_from_c(base.c_str(), comfy.c_str(), (dir / "out.pt").c_str()) == 0);
  const Checkpoint written = ferry.open(dir / "out.pt");
  CHECK(read_as<float>(written, "blocks.1.self_attn.q.weight") == Floats{2 + 2 * 3, 2 * 6, 2 * 4, 2 + 2 * 8});
  CHECK(read_as<float>(written, "A") == Floats{1, 2});
  CHECK(stream_from_c(base.c_str(), comfy.c_str(), (dir / "out.pt").c_str()) == FERRY_ERROR_EXISTS);
}

}  // namespace
}  // namespace ferry::test
