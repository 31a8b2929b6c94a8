#include "lora/keys.hpp"

#include <array>

#include "ferry/text.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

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

constexpr auto mlx_endings = std::to_array<Ending>({
    {".lora_a", Role::a},
    {".lora_b", Role::b},
    {".m", Role::magnitude},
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

// In a live model, the name of an adapter follows each of these.
constexpr std::array peft_holders{"lora_A", "lora_B", "lora_embedding_A", "lora_embedding_B", "lora_magnitude_vector"};
// PEFT moves a module that gets a pair into the first. Of one that it copies, it keeps both in the other two.
constexpr std::string_view base_layer = "base_layer";
constexpr std::string_view original_holder = "original_module";
constexpr std::string_view copy_holder = "modules_to_save";

bool has_part(std::string_view name, std::string_view part) {
  return name.find(concat('.', part, '.')) != std::string_view::npos;
}

bool is_adapter_name(std::string_view previous, std::string_view part) {
  return models::is_among(previous, peft_holders) && part != "weight" && part != "bias";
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

Keys::Keys(const CheckpointView& checkpoint) {
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const std::string_view name = checkpoint.tensor(index).name;
    has_base_layers_ |= has_part(name, base_layer);
    if (name.find(".lora_") == std::string_view::npos) continue;
    are_mlx_ |= name.ends_with(mlx_endings.front().text);
    std::string_view previous;
    for (const std::string_view part : split(name, '.')) {
      has_peft_pairs_ |= models::is_among(part, peft_holders);
      if (is_adapter_name(previous, part)) adapter_names_.insert(part);
      previous = part;
    }
  }
}

/// Without the parts that PEFT, torch.compile and FSDP put into a module's path.
std::string Keys::without_scaffolding(std::string_view name) const {
  std::string kept;
  std::string_view previous;
  for (const std::string_view part : split(name, '.')) {
    const bool names_adapter = is_adapter_name(previous, part) ||
                               (previous == copy_holder && (part == "default" || adapter_names_.contains(part)));
    previous = part;
    if (names_adapter || part == base_layer || part == copy_holder || models::is_among(part, models::training_wrappers))
      continue;
    kept.append(kept.empty() ? "" : ".").append(part);
  }
  return kept;
}

Key Keys::parse(std::string_view name) const {
  const std::string plain = without_scaffolding(name);
  for (const Method& method : other_methods) {
    const std::size_t at = plain.find(method.mark);
    if (at != std::string::npos) return {plain.substr(0, at), std::nullopt, method.name};
  }
  Key key{plain, Role::weight, {}, false, has_part(name, copy_holder)};
  const auto take_ending = [&](const Ending& ending) {
    if (!plain.ends_with(ending.text)) return false;
    key.module = out_of_processor(plain.substr(0, plain.size() - ending.text.size()));
    key.role = ending.role;
    key.is_embedding = ending.text.starts_with(".lora_embedding");
    if (ending.role == Role::a || ending.role == Role::b) {
      const std::vector<std::string_view> parts = split(name, '.');
      const auto pair = std::find_if(parts.rbegin(), parts.rend(), [](auto part) { return part.starts_with("lora"); });
      if (pair != parts.rend())
        key.depth =
            std::size_t(std::find_if(pair + 1, parts.rend(), [](auto part) { return part != base_layer; }) - pair - 1);
    }
    return true;
  };
  for (const Ending& ending : mlx_endings) {
    if (are_mlx_ && take_ending(ending)) return key;
  }
  for (const Ending& ending : endings) {
    if (take_ending(ending)) return key;
  }
  return key;
}

bool is_added_by_peft(std::string_view name) {
  const auto is_in_name = [name](std::string_view holder) { return has_part(name, holder); };
  const auto is_marked = [name](const Method& method) { return name.find(method.mark) != std::string_view::npos; };
  return is_in_name(copy_holder) || std::any_of(peft_holders.begin(), peft_holders.end(), is_in_name) ||
         std::any_of(other_methods.begin(), other_methods.end(), is_marked);
}

bool is_original_of_copy(std::string_view name) { return has_part(name, original_holder); }

std::string name_before_peft(std::string_view name) {
  const std::string_view outer = models::training_prefix_of(name);
  name.remove_prefix(outer.size());
  if (name.starts_with(peft_prefix)) name.remove_prefix(peft_prefix.size());
  std::string plain{outer};
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
    const std::string_view part = name.substr(0, dot);
    if (part != base_layer && part != original_holder) plain += name.substr(0, dot + 1);
    name.remove_prefix(dot + 1);
  }
  return plain.append(name);
}

}  // namespace ferry::lora
