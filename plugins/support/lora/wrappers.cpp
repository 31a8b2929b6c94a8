#include "lora/wrappers.hpp"

#include <array>

#include "ferry/text.hpp"

namespace ferry::lora {
namespace {

using enum Component;

struct Wrapper {
  std::string_view prefix;
  Component component;
};

constexpr std::size_t most_wrappers = 8;

constexpr auto wrappers = std::to_array<Wrapper>({
    {"base_model.", any},
    {"model.", any},
    {"module.", any},
    {"_orig_mod.", any},
    {"language_model.", any},
    {"text_model.", any},
    {"transformer.", transformer},
    {"pipe.", any},
    {"diffusion_model.", denoiser},
    {"video_model.", denoiser},
    {"unet.", denoiser},
    {"dit.", denoiser},
    {"transformer_2.", denoiser_2},
    {"text_encoder.", text},
    {"cond_stage_model.", text},
    {"conditioner.embedders.0.", text},
    {"text_encoders.clip_l.", text},
    {"text_encoder_2.", text_2},
    {"conditioner.embedders.1.", text_2},
    {"text_encoders.clip_g.", text_2},
    {"text_encoder_3.", text_3},
    {"text_encoders.t5xxl.", text_3},
    {"vae.", vae},
    {"first_stage_model.", vae},
    // Kohya's and LyCORIS's, which come last.
    {"lora_unet__", denoiser},
    {"lora_unet_", denoiser},
    {"lora_transformer_", denoiser},
    {"lycoris_", any},
    {"lora_te_text_model_", text},
    {"lora_te1_text_model_", text},
    {"lora_te2_text_model_", text_2},
    {"lora_te_", text},
    {"lora_te1_", text},
    {"lora_te2_", text_2},
    {"lora_te3_", text_3},
});

bool is_number(std::string_view part) { return part.find_first_not_of("0123456789") == std::string_view::npos; }

}  // namespace

Unwrapped unwrap(std::string_view path) {
  Unwrapped made{{path}};
  while (!made.is_flat && made.stages.size() <= most_wrappers) {
    const auto* wrapper = std::find_if(wrappers.begin(), wrappers.end(),
                                       [&](const Wrapper& one) { return path.starts_with(one.prefix); });
    if (wrapper == wrappers.end()) break;
    path.remove_prefix(wrapper->prefix.size());
    made.stages.push_back(path);
    made.is_flat = wrapper->prefix.ends_with('_');
    if (is_open(made.component) && wrapper->component != any) made.component = wrapper->component;
  }
  return made;
}

std::string flattened(std::string_view path) {
  std::string flat{path};
  std::replace(flat.begin(), flat.end(), '.', '_');
  return flat;
}

std::string own_path(std::string_view path) {
  const Unwrapped unwrapped = unwrap(path);
  if (!unwrapped.is_flat) return std::string{unwrapped.stages.back()};
  std::string dotted;
  bool follows_number = false;
  for (const std::string_view part : split(unwrapped.stages.back(), '_')) {
    if (!dotted.empty()) dotted += follows_number || is_number(part) ? '.' : '_';
    dotted += part;
    follows_number = is_number(part);
  }
  return dotted;
}

}  // namespace ferry::lora
