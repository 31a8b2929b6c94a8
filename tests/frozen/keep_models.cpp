// Stores one small model in each form that release 1.1 brought, with the files that its users write for such jobs.
// usage: keep_models FOLDER
#include <filesystem>
#include <fstream>
#include <iostream>

#include "ferry/ferry.hpp"

namespace ferry::test {
namespace {

constexpr std::string_view config = R"({
  "architectures": ["LlamaForCausalLM"], "model_type": "llama", "dtype": "bfloat16", "vocab_size": 4,
  "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4,
  "num_key_value_heads": 2, "max_position_embeddings": 64, "rms_norm_eps": 1e-05, "rope_theta": 10000.0,
  "tie_word_embeddings": false, "bos_token_id": 3, "eos_token_id": 3
}
)";

constexpr std::string_view tokenizer = R"({
  "added_tokens": [{"id": 3, "content": "<s>", "special": true}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
}
)";

constexpr std::string_view map = R"map(sizes: {groups: num_key_value_heads or num_attention_heads}
model_types: [llama]
requires: [{that: "has('model.norm.weight')", else: the last norm is missing}]
rules:
  - under: {from: model.layers.$layer.self_attn., to: blocks.$layer.}
    from: [q_proj.weight, k_proj.weight, v_proj.weight]
    to: qkv
    do:
      - interleave: {groups: num_attention_heads, part: 0}
      - join: {shares: [num_attention_heads, groups, groups], groups: groups}
  - for: {kind: [gate, up]}
    from: model.layers.$layer.mlp.$(kind)_proj.weight
    to: stacked.$kind
    do: [swap_halves, transpose, stack: {over: layer, count: num_hidden_layers}]
  - {from: lm_head.weight, to: head, shape: [-1, hidden_size], do: [pad: {from: vocab_size, to: 8}, unsqueeze: 0]}
  - keep: "*"
)map";

// DARE draws its masks at random, and a recipe that was published with its seed must go on giving the same model.
constexpr std::string_view recipe = R"(merge_method: dare_ties
base_model: base
models:
  - model: tuned
    parameters: {weight: [{filter: mlp, value: 0.25}, {value: 0.5}], density: 0.5}
dtype: bfloat16
)";

constexpr std::string_view classes = R"({"KeptForCausalLM": {"like": "LlamaForCausalLM", "f32": ["o_proj"]}}
)";

/// Weights between -0.5 and 0.5 that BF16 holds exactly, and that differ with `step`.
void keep_llama(const Context& context, const std::string& folder, std::size_t step) {
  const std::string layer = "model.layers.0.";
  const std::vector<std::pair<std::string, Shape>> tensors{{"model.embed_tokens", {4, 32}},
                                                           {layer + "input_layernorm", {32}},
                                                           {layer + "self_attn.q_proj", {32, 32}},
                                                           {layer + "self_attn.k_proj", {16, 32}},
                                                           {layer + "self_attn.v_proj", {16, 32}},
                                                           {layer + "self_attn.o_proj", {32, 32}},
                                                           {layer + "post_attention_layernorm", {32}},
                                                           {layer + "mlp.gate_proj", {32, 32}},
                                                           {layer + "mlp.up_proj", {32, 32}},
                                                           {layer + "mlp.down_proj", {32, 32}},
                                                           {"model.norm", {32}},
                                                           {"lm_head", {4, 32}}};
  std::vector<float> values(2048);
  for (std::size_t at = 0; at < values.size(); ++at) values[at] = float(int(at * step % 251) - 125) / 256;
  Checkpoint made = context.create();
  for (const auto& [name, shape] : tensors)
    made.add_tensor({name + ".weight", dtype::f32, shape}, &values[made.size()]);
  made.save(folder + "/model.safetensors", {.dtype = "bf16"});
  std::ofstream{folder + "/config.json"} << config;
  std::ofstream{folder + "/tokenizer.json"} << tokenizer;
}

void keep_models(const Context& context) {
  keep_llama(context, "base", 37);
  keep_llama(context, "tuned", 41);
  std::ofstream{"map.yaml"} << map;
  std::ofstream{"classes.json"} << classes;

  const Checkpoint base = context.open("base");
  for (const std::string layout : {"megatron", "torchtitan", "meta", "mistral"})
    edit(base, {.layout = layout}).save(layout + '/');
  edit(base, {.map = "map.yaml"}).save("mapped.safetensors");
  base.save("model.gguf");
  base.save("q8_0.gguf", {.settings = {{"quantize", "Q8_0"}}});
  base.save("fp8/", {.settings = {{"quantize", "fp8"}}});
  merge(context, recipe, {.settings = {{"random-seed", "7"}}}).save("merged/");

  Checkpoint run = context.create();
  const float weight = 1;
  run.add_tensor({"weight", dtype::f32, Shape{1}}, &weight);
  Value tree = Value::dict();
  tree.append("weight", Value::tensor("weight"));
  tree.append("token", Value::string("private"));
  run.set_tree(tree);
  run.save("run.pt");
  context.open("run.pt").save("withheld.safetensors");
}

}  // namespace
}  // namespace ferry::test

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: keep_models FOLDER"};
  const std::filesystem::path folder = std::filesystem::path{argv[1]} / "models";
  std::filesystem::create_directories(folder);
  std::filesystem::current_path(folder);
  ferry::test::keep_models(ferry::Context{{.on_notice = [](bool /*is_warning*/, std::string_view /*text*/) {}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
