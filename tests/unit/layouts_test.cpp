// The built-in layouts of language models. tests/interop compares them with their own libraries.
#include <random>

#include "ferry/edits.hpp"
#include "support/library.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

/// A model folder of random weights and sizes, as transformers saves it.
class RandomDecoder : public TempDir {
 public:
  RandomDecoder(const std::string& type, unsigned seed, bool has_own_head_size = true) : chance_(seed) {
    const std::uint64_t groups = 1 + chance_() % 3;
    const std::uint64_t heads = groups * (1 + chance_() % 3);
    const std::uint64_t head = 2 * (1 + chance_() % 4);
    const std::uint64_t width = has_own_head_size ? 4 + chance_() % 9 : heads * head;
    const std::uint64_t inner = 3 + chance_() % 40;
    const std::uint64_t layers = 1 + chance_() % 11;
    const std::uint64_t words = 5 + chance_() % 200;
    const std::uint64_t experts = type == "mixtral" || type == "qwen3_moe" ? 2 + chance_() % 10 : 0;
    const bool is_tied = chance_() % 2 == 0;
    add("model.embed_tokens.weight", {words, width});
    for (std::uint64_t layer = 0; layer < layers; ++layer) {
      const std::string at = concat("model.layers.", layer, '.');
      for (const auto& [name, rows] : {std::pair{"q", heads * head}, {"k", groups * head}, {"v", groups * head}}) {
        add(concat(at, "self_attn.", name, "_proj.weight"), {rows, width});
        if (type == "qwen2") add(concat(at, "self_attn.", name, "_proj.bias"), {rows});
        if (type.starts_with("qwen3") && *name != 'v') add(concat(at, "self_attn.", name, "_norm.weight"), {head});
      }
      add(at + "self_attn.o_proj.weight", {width, heads * head});
      add(at + "input_layernorm.weight", {width});
      add(at + "post_attention_layernorm.weight", {width});
      add_feed_forward(at, type == "mixtral", experts, {inner, width});
    }
    add("model.norm.weight", {width});
    if (!is_tied) add("lm_head.weight", {words, width});
    weights.save(*this / "model/model.safetensors");
    write("model/config.json",
          concat(R"({"model_type":")", type, R"(","hidden_size":)", width, R"(,"num_attention_heads":)", heads,
                 R"(,"num_key_value_heads":)", groups, R"(,"head_dim":)", head, R"(,"intermediate_size":)", inner,
                 R"(,"num_hidden_layers":)", layers, R"(,"vocab_size":)", words, R"(,"rms_norm_eps":1e-5)",
                 experts == 0 ? "" : concat(R"(,"num_experts_per_tok":2,"num_local_experts":)", experts),
                 type == "qwen3_moe" ? concat(R"(,"moe_intermediate_size":)", inner) : "", R"(,"tie_word_embeddings":)",
                 is_tied ? "true" : "false", '}'));
  }

  Checkpoint open() const { return ferry.open(*this / "model"); }

  void check_is_same(const Checkpoint& other) const {
    CHECK(other.size() == weights.size());
    for (const std::string& name : names_of(weights)) {
      CAPTURE(name);
      CHECK(shape_of(other, name) == shape_of(weights, name));
      CHECK(read_bytes(other, name) == read_bytes(weights, name));
    }
  }

  Ferry ferry;
  Made weights{ferry};

 private:
  void add(const std::string& name, const Shape& shape) {
    weights.add(name, dtype::bf16, shape, random_bytes(2 * element_count(shape), unsigned(chance_())));
  }

  void add_feed_forward(const std::string& layer, bool is_mixtral, std::uint64_t experts, const Shape& up_shape) {
    const std::string module = layer + (is_mixtral ? "block_sparse_moe." : "mlp.");
    if (experts > 0) add(module + "gate.weight", {experts, up_shape[1]});
    for (std::uint64_t expert = 0; expert < std::max<std::uint64_t>(experts, 1); ++expert) {
      const std::string at = experts == 0 ? module : concat(module, "experts.", expert, '.');
      add(at + (is_mixtral ? "w1.weight" : "gate_proj.weight"), up_shape);
      add(at + (is_mixtral ? "w3.weight" : "up_proj.weight"), up_shape);
      add(at + (is_mixtral ? "w2.weight" : "down_proj.weight"), {up_shape[1], up_shape[0]});
    }
  }

  std::minstd_rand chance_;
};

TEST_CASE("layouts: each one followed by its inverse gives the same bytes") {
  const Names titan{"llama", "qwen3", "qwen3_moe"};
  const Names megatron{"llama", "mistral", "qwen2", "qwen3", "mixtral", "qwen3_moe"};
  const std::map<std::string, Names> types_by_layout{{"hf-fused", {"mixtral", "qwen3_moe"}},
                                                     {"meta", {"llama"}},
                                                     {"mistral", {"mistral", "mixtral"}},
                                                     {"torchtitan", titan},
                                                     {"torchtitan-0.2", titan},
                                                     {"torchtitan-0.3", titan},
                                                     {"megatron", megatron},
                                                     {"megatron-layers", megatron}};
  unsigned seed = 0;
  for (const auto& entry : types_by_layout) {
    for (const std::string& type : entry.second) {
      for (int turn = 0; turn < 2; ++turn) {
        const RandomDecoder model{type, ++seed, entry.first != "meta"};
        INFO(entry.first, ' ', type, ", seed ", seed);
        const Checkpoint there = edit(model.open(), {.layout = entry.first});
        CHECK(there.layout() == entry.first);
        CHECK(names_of(there) != names_of(model.weights));
        there.save(model / "there.pt");
        const Checkpoint stored = model.ferry.open(model / "there.pt", {.companions = model / "model"});
        model.check_is_same(edit(stored, {.layout = "hf"}));
      }
    }
  }
}

TEST_CASE("layouts: any two meet through hf") {
  const RandomDecoder model{"qwen3_moe", 7};
  Checkpoint checkpoint = model.open();
  for (const char* layout : {"megatron", "hf-fused", "torchtitan", "megatron-layers", "torchtitan-0.2", "hf"})
    checkpoint = edit(checkpoint, {.layout = layout});
  model.check_is_same(checkpoint);
}

TEST_CASE("layouts: a model folder gets the layout of its config unless it is to be kept") {
  const RandomDecoder model{"llama", 3};
  const Checkpoint titan = edit(model.open(), {.layout = "torchtitan"});
  edit(titan, {.added_prefix = "model."}).save(model / "titan.pt");
  const Checkpoint stored = model.ferry.open(model / "titan.pt", {.companions = model / "model"});
  CHECK(stored.layout() == "torchtitan");
  std::string report;
  stored.save(model / "out/", {.report = &report});
  model.check_is_same(model.ferry.open(model / "out"));
  CHECK_CONTAINS(model.ferry.notices(), "converted from the layout 'torchtitan' to 'hf'");
  CHECK_CONTAINS(report, R"("output":"model.layers.0.self_attn.v_proj.weight")");
  CHECK_CONTAINS(report, R"("inputs":["model.layers.0.attention.qkv_linear.wqkv.weight"])");

  stored.save(model / "file.safetensors");
  CHECK(names_of(model.ferry.open(model / "file.safetensors")) == names_of(stored));
  const Checkpoint kept = edit(stored, {.layout = "keep"});
  CHECK_CONTAINS(failure_of([&] { kept.save(model / "kept/"); }).message(), "do not fit the model's config");
}

TEST_CASE("layouts: what contradicts the config or has no place is refused") {
  const RandomDecoder model{"mixtral", 5};
  const auto refusal = [](const Checkpoint& checkpoint, const std::string& layout, const std::string& config) {
    const Error error = failure_of([&] { edit(checkpoint, {.settings = {{"config", config}}, .layout = layout}); });
    return concat(error.message(), "; ", error.hint());
  };
  const Checkpoint megatron = edit(model.open(), {.layout = "megatron"});
  for (const char* key : {"hidden_size", "head_dim", "num_key_value_heads", "intermediate_size", "num_hidden_layers",
                          "num_local_experts", "vocab_size"}) {
    CAPTURE(key);
    CHECK_CONTAINS(refusal(megatron, "hf", concat(key, "=1000")), "the layout 'megatron'");
    CHECK_CONTAINS(refusal(model.open(), "megatron", concat(key, "=1000")), "the layout 'megatron'");
  }
  CHECK_CONTAINS(refusal(model.open(), "torchtitan", ""), "has no map for the model type 'mixtral'");
  CHECK_CONTAINS(refusal(model.open(), "megatorn", ""), "did you mean 'megatron'?");
  CHECK_CONTAINS(refusal(model.open(), "diffusers", ""), "different kinds of model");
  CHECK_CONTAINS(refusal(model.weights, "hf-fused", ""), "nothing tells which layout");
  CHECK_CONTAINS(refusal(edit(model.open(), {.excludes = {"*.0.*experts.1.w3*"}}), "hf-fused", ""), "which is missing");
  const Checkpoint odd = edit(model.open(), {.renames = {{"model.norm", "model.last_norm"}}});
  CHECK_CONTAINS(refusal(odd, "mistral", ""), "no place for 1 tensor: 'model.last_norm.weight'");
}

}  // namespace
}  // namespace ferry::test
