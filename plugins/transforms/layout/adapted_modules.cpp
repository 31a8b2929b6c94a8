#include "adapted_modules.hpp"

#include "lora/keys.hpp"
#include "models/names.hpp"

namespace ferry::layout {
namespace {

constexpr char any_number = '#';

/// Flat as in Kohya's names, and alike for all layers: "layers.12.fc1" becomes "layers_#_fc1".
std::string kind_of_path(std::string_view path) {
  const std::string flat = lora::flattened(path);
  std::string kind;
  for (const std::string_view word : split(flat, '_')) {
    if (!kind.empty()) kind += '_';
    // A move's output has a placeholder for a number that it has not been given.
    kind += parse_number<std::uint64_t>(word) || word.starts_with('$') ? std::string_view{&any_number, 1} : word;
  }
  return kind;
}

/// Empty unless two names are left.
std::string_view without_first_name(std::string_view path) {
  const std::size_t dot = path.find('.');
  return dot == path.rfind('.') ? std::string_view{} : path.substr(dot + 1);
}

}  // namespace

AdaptedModules::AdaptedModules(const CheckpointView& adapter) {
  using enum lora::Role;
  const lora::Keys keys{adapter};
  for (std::size_t index = 0; index < adapter.size(); ++index) {
    const lora::Key key = keys.parse(adapter.tensor(index).name);
    const lora::Unwrapped path = lora::unwrap(key.module);
    own_paths_[kind_of_path(path.stages.back())].insert(path.component);
    if (const std::string_view inner = without_first_name(path.stages.back()); !inner.empty())
      inner_paths_[kind_of_path(inner)].insert(path.component);
    (is_in_layer(key.module) ? reaches_layers_ : reaches_beyond_layers_) = true;
    const ShapeView shape = adapter.tensor(index).shape;
    if (key.role == weight && shape.size() == 2 &&
        models::usual_role(key.module + ".weight") >= models::TokenRole::embedding)
      embedding_rows_ = shape[0];
    only_adds_ &= key.role != magnitude && key.role != weight && key.role != bias;
  }
}

bool AdaptedModules::names(std::string_view tensor) const {
  return has_module(tensor) || has_module(tensor.substr(0, tensor.rfind('.')));
}

bool AdaptedModules::names_input_of(const Move& move) const {
  const std::vector<std::string>& inputs = move.inputs.begin()->second;
  return std::any_of(inputs.begin(), inputs.end(), [this](const std::string& name) { return names(name); });
}

bool AdaptedModules::names_output_of(const Move& move) const {
  const std::vector<std::string> outputs = move.outputs ? move.outputs({}) : std::vector<std::string>{};
  return std::any_of(outputs.begin(), outputs.end(), [this](const std::string& name) { return names(name); });
}

bool AdaptedModules::has_module(std::string_view path) const {
  const lora::Unwrapped unwrapped = lora::unwrap(path);
  const auto is_among = [&unwrapped](const Paths& paths, std::string_view wanted) {
    const auto found = wanted.empty() ? paths.end() : paths.find(kind_of_path(wanted));
    return found != paths.end() && (lora::is_open(unwrapped.component) || found->second.contains(unwrapped.component) ||
                                    std::any_of(found->second.begin(), found->second.end(), lora::is_open));
  };
  const std::string_view own = unwrapped.stages.back();
  return is_among(own_paths_, own) || is_among(inner_paths_, own) || is_among(own_paths_, without_first_name(own));
}

bool is_in_layer(std::string_view name) { return kind_of_path(name).find(any_number) != std::string::npos; }

}  // namespace ferry::layout
