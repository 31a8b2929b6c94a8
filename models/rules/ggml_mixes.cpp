#include "models/ggml_mixes.hpp"

#include "models/ggml.hpp"

namespace ferry::models {
namespace {

// Beside those that must be F32: matrices that are small, or that llama.cpp does not multiply by.
constexpr auto unquantised_parts = std::to_array<std::string_view>(
    {"altup",        "laurel",       "per_layer_model_proj", "ssm_conv1d",     "conv_dw",      "time_mix_w0.",
     "time_mix_v0.", "time_mix_v1.", "time_mix_v2.",         "time_mix_a0.",   "time_mix_a1.", "time_mix_a2.",
     "time_mix_g1.", "time_mix_g2.", "attn_rel_b.",          ".position_embd", "sam.pos_embd", "sam.neck.",
     "sam.net_",     ".rel_pos",     ".patch_embd",          ".patch_merger"});

bool has_part(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

/// Of a list with one for each layer, the first.
std::optional<std::uint64_t> count_in(const Value& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  if (value != nullptr && value->is(Value::Kind::list) && !value->items.empty()) value = &value->items.front();
  const bool is_number =
      value != nullptr && (value->is(Value::Kind::unsigned_integer) || value->is(Value::Kind::integer));
  return is_number && value->bits <= UINT32_MAX ? std::optional{value->bits} : std::nullopt;
}

}  // namespace

bool gguf_can_quantise(std::string_view name, ShapeView shape) {
  if (gguf_needs_f32(name, shape) || !name.ends_with(".weight") || element_count(shape) == shape.back()) return false;
  return std::none_of(unquantised_parts.begin(), unquantised_parts.end(),
                      [name](std::string_view part) { return has_part(name, part); });
}

GgufRole gguf_role_of(std::string_view name) {
  if (name == "output.weight") return GgufRole::head;
  if (name == "token_embd.weight" || name == "per_layer_token_embd.weight") return GgufRole::embedding;
  if (has_part(name, "attn_v.weight") || has_part(name, "attn_qkv.weight") || has_part(name, "attn_kv_b.weight"))
    return GgufRole::attention_value;
  if (has_part(name, "attn_k.weight")) return GgufRole::attention_key;
  if (has_part(name, "attn_output.weight")) return GgufRole::attention_output;
  return has_part(name, "ffn_down") ? GgufRole::down_projection : GgufRole::other;
}

std::optional<std::uint64_t> gguf_layer_of(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  return parse_number<std::uint64_t>(name.substr(0, name.find('.')));
}

GgufFacts gguf_facts(const Value& metadata) {
  const std::string& architecture = metadata.require(gguf_architecture_key, Value::Kind::string).text;
  const auto count = [&](std::string_view key) { return count_in(metadata, concat(architecture, '.', key)); };
  const auto layers = count("block_count");
  if (!layers) {
    throw Error(
        Errc::invalid_argument,
        concat("a mix needs the number of layers, and the metadata has no ", quote(architecture + ".block_count")),
        "set it with --metadata, or choose the tensors with --quantize GLOB=TYPE");
  }
  const std::uint64_t experts = count("expert_count").value_or(0);
  const auto shared_heads = count("attention.head_count_kv");
  const bool is_grouped = shared_heads && shared_heads != count("attention.head_count");
  const bool is_70b = architecture == "llama"   ? layers == 80U && is_grouped && experts != 8
                      : architecture == "jais2" ? layers == 68U
                                                : layers == 80U && is_one_of(architecture, "qwen2 qwen2vl deci olmo");
  return {*layers, experts, architecture == "falcon", is_70b};
}

}  // namespace ferry::models
