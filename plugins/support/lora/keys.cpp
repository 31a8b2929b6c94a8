#include "lora/keys.hpp"

#include <array>

#include "ferry/text.hpp"

namespace ferry::lora {
namespace {

struct Ending {
  std::string_view text;
  Role role;
};

constexpr auto endings = std::to_array<Ending>({
    {".lora_A.weight", Role::a},
    {".lora_B.weight", Role::b},
    {".lora_A", Role::a},
    {".lora_B", Role::b},
    {".lora_embedding_A", Role::a},
    {".lora_embedding_B", Role::b},
    {".lora_down.weight", Role::a},
    {".lora_up.weight", Role::b},
    {".lora.down.weight", Role::a},
    {".lora.up.weight", Role::b},
    {"_lora.down.weight", Role::a},
    {"_lora.up.weight", Role::b},
    {".lora_linear_layer.down.weight", Role::a},
    {".lora_linear_layer.up.weight", Role::b},
    {".lora_magnitude_vector", Role::magnitude},
    {".lora_magnitude_vector.weight", Role::magnitude},
    {".lora_B.bias", Role::b_bias},
    {".alpha", Role::alpha},
    {".diff", Role::diff},
    {".diff_b", Role::diff_b},
    {".weight", Role::weight},
    {".bias", Role::bias},
});

struct Method {
  std::string_view mark;
  std::string_view name;
};

constexpr auto other_methods = std::to_array<Method>({
    {".hada_", "LoHa"},
    {".lokr_", "LoKr"},
    {".oft_", "OFT"},
    {".boft_", "BOFT"},
    {".ia3_l", "IA3"},
    {".lora_E", "AdaLoRA"},
    {".lora_mid", "LoCon with a Tucker core"},
    {".dora_scale", "LyCORIS's DoRA"},
    {".reshape_weight", "ComfyUI's reshaping"},
    {".token_adapter.", "PEFT's trainable tokens"},
});

/// Without the parts that PEFT, torch.compile and FSDP put into a module's path.
std::string without_scaffolding(std::string_view name) {
  constexpr std::string_view scaffolding =
      "base_layer modules_to_save _orig_mod _fsdp_wrapped_module _checkpoint_wrapped_module";
  constexpr std::string_view named_by_adapter = "lora_A lora_B lora_embedding_A lora_embedding_B lora_magnitude_vector";
  std::string kept;
  std::string_view previous;
  for (const std::string_view part : split(name, '.')) {
    const bool is_adapter_name = (is_one_of(previous, named_by_adapter) && !is_one_of(part, "weight bias")) ||
                                 (previous == "modules_to_save" && part == "default");
    previous = part;
    if (is_adapter_name || is_one_of(part, scaffolding)) continue;
    kept.append(kept.empty() ? "" : ".").append(part);
  }
  return kept;
}

/// Diffusers once kept the adapter of "attn.to_out.0" in "attn.processor.to_out_lora".
std::string out_of_processor(std::string module) {
  constexpr std::string_view processor = ".processor";
  const std::size_t at = module.rfind(".processor.to_");
  if (at == std::string::npos) return module;
  module.erase(at, processor.size());
  return module.ends_with(".to_out") ? module + ".0" : module;
}

}  // namespace

Key parse_key(std::string_view name) {
  const std::string plain = without_scaffolding(name);
  for (const Method& method : other_methods) {
    const std::size_t at = plain.find(method.mark);
    if (at != std::string::npos) return {plain.substr(0, at), std::nullopt, method.name};
  }
  for (const Ending& ending : endings) {
    if (!plain.ends_with(ending.text)) continue;
    return {out_of_processor(plain.substr(0, plain.size() - ending.text.size())),
            ending.role,
            {},
            ending.text.starts_with(".lora_embedding")};
  }
  return {plain, Role::weight};
}

}  // namespace ferry::lora
