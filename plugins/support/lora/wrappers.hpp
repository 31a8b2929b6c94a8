// The prefixes that trainers and pipelines put before a module's own path.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferry::lora {

/// The part of a pipeline that a prefix names. `transformer` is the first denoiser, or else the body of a text model.
enum class Component { any, transformer, denoiser, denoiser_2, text, text_2, text_3, vae };

/// Whether it leaves the part for another prefix, or the folder's name, to tell.
inline bool is_open(Component component) { return component == Component::any || component == Component::transformer; }

/// The towers of a multimodal model are often built alike, so that only their own names tell their modules apart.
enum class Tower { unknown, text, vision, audio };

/// By a module's path, or else by the class of the model that it lies in, which may be empty.
Tower tower_of(std::string_view path, std::string_view class_name);
inline bool are_other_towers(Tower one, Tower other) {
  return one != other && one != Tower::unknown && other != Tower::unknown;
}

struct Unwrapped {
  /// The path, and what is left as each wrapper comes off. The last is the module's own path.
  std::vector<std::string_view> stages;
  Component component = Component::any;
  /// It is Kohya's: the last stage has underscores in place of dots.
  bool is_flat = false;
};

Unwrapped unwrap(std::string_view path);

std::string flattened(std::string_view path);

/// A module's own path. A flat one gets the dots around its numbers back; the others cannot be told.
std::string own_path(std::string_view path);

}  // namespace ferry::lora
