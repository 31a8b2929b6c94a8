#include "lora/wrappers.hpp"

#include <array>
#include <optional>

#include "ferry/text.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

using enum Component;

struct Wrapper {
  std::string_view prefix;
  Component component;
};

constexpr std::size_t most_wrappers = 8;

// Those that only adapters have, or that name a part. Any other of `models::wrapper_prefixes` leaves the part open.
constexpr auto wrappers = std::to_array<Wrapper>({
    {"language_model.", any},
    {"text_model.", any},
    {"transformer.", transformer},
    {"pipe.", any},
    {"diffusion_model.", denoiser},
    {models::video_prefix, denoiser},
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

constexpr auto tower_names = std::to_array<std::pair<std::string_view, Tower>>({
    {"text_model", Tower::text},
    {"language_model", Tower::text},
    {"vision_model", Tower::vision},
    {"vision_tower", Tower::vision},
    {"vision_encoder", Tower::vision},
    {"image_encoder", Tower::vision},
    {"visual", Tower::vision},
    {"audio_model", Tower::audio},
    {"audio_tower", Tower::audio},
});
constexpr auto tower_classes = std::to_array<std::pair<std::string_view, Tower>>(
    {{"TextModel", Tower::text}, {"VisionModel", Tower::vision}, {"AudioModel", Tower::audio}});

std::optional<Wrapper> wrapper_of(std::string_view path) {
  for (const Wrapper& wrapper : wrappers) {
    if (path.starts_with(wrapper.prefix)) return wrapper;
  }
  for (const std::string_view prefix : models::wrapper_prefixes) {
    if (path.starts_with(prefix)) return Wrapper{prefix, any};
  }
  return std::nullopt;
}

bool is_number(std::string_view part) { return part.find_first_not_of("0123456789") == std::string_view::npos; }

}  // namespace

Unwrapped unwrap(std::string_view path) {
  Unwrapped made{{path}};
  while (!made.is_flat && made.stages.size() <= most_wrappers) {
    const std::optional<Wrapper> wrapper = wrapper_of(path);
    if (!wrapper) break;
    path.remove_prefix(wrapper->prefix.size());
    made.stages.push_back(path);
    made.is_flat = wrapper->prefix.ends_with('_');
    if (is_open(made.component) && wrapper->component != any) made.component = wrapper->component;
  }
  return made;
}

Tower tower_of(std::string_view path, std::string_view class_name) {
  for (const std::string_view part : split(path, '.')) {
    for (const auto& [name, tower] : tower_names) {
      if (part == name) return tower;
    }
  }
  const Component component = unwrap(path).component;
  if (component == text || component == text_2 || component == text_3) return Tower::text;
  for (const auto& [word, tower] : tower_classes) {
    if (class_name.find(word) != std::string_view::npos) return tower;
  }
  return Tower::unknown;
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
