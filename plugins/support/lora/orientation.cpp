// PEFT decides by each module's class, and saves only one `fan_in_fan_out` flag for all of them. So the flag, like a
// Conv1D's usual name, only says that a weight may be transposed. Whether it is, is told by the first of these that
// can: the model's class, the weight's shape, and the other weights of its layer.
#include "lora/orientation.hpp"

#include "models/experts.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

bool has_conv1d_name(const Update& update) {
  return models::is_among(models::leaf_of(update.module.path), std::array{"c_attn", "q_attn", "c_fc", "c_proj"});
}

bool is_linear(const Update& update) {
  return update.has(Role::a) && !update.module.is_embedding && update.module.parameter.empty();
}

/// A path up to its last number, as "h.0." of "h.0.attn.c_proj"; or else its parent.
std::string_view layer_of(std::string_view path) {
  for (std::size_t dot = path.rfind('.'); dot != std::string_view::npos && dot > 0; dot = path.rfind('.', dot - 1)) {
    const std::string_view part = models::leaf_of(path.substr(0, dot));
    if (parse_number<std::uint64_t>(part)) return path.substr(0, dot + 1);
  }
  return models::module_of(path);
}

ShapeView weight_shape(const Target* target, const Base& base) {
  const bool is_in_base = target != nullptr && target->weight && base.places()[*target->weight].source;
  return is_in_base ? base.tensor_at(*target->weight).shape : ShapeView{};
}

/// Whether a pair's shapes fit its weight only as [in, out]. None if they fit either way, or there is no base.
std::optional<bool> transposed_by_shape(const Update& update, const Base& base) {
  const ShapeView weight =
      update.has(Role::weight) ? update.tensor(Role::weight).shape : weight_shape(update.target, base);
  if (update.shape(Role::a).size() != 2) return false;
  const std::uint64_t in = update.shape(Role::a)[1];
  const std::uint64_t out = update.shape(Role::b)[0];
  if (weight.empty() || (weight.size() == 2 && weight[0] == weight[1] && in == out)) return std::nullopt;
  return weight.size() == 2 && weight[0] == in && weight[1] == out;
}

class Orienter {
 public:
  Orienter(std::span<const Update> updates, const Base& base) : base_(base) {
    for (const Update& update : updates) {
      if (!is_linear(update)) continue;
      has_conv1d_names_ |= has_conv1d_name(update);
      if (const auto by_shape = transposed_by_shape(update, base); by_shape && update.target != nullptr)
        record(*update.target, *by_shape);
    }
    // A bias has the length of its weight's output.
    for (const auto& [path, target] : base.targets()) {
      const ShapeView weight = weight_shape(&target, base);
      if (weight.size() != 2 || weight[0] == weight[1] || !target.bias) continue;
      record(target, element_count(base.tensor_at(*target.bias).shape) == weight[1]);
    }
  }

  bool is_transposed(const Update& update) const {
    const std::optional<std::size_t> place = update.target == nullptr ? std::nullopt : update.target->weight;
    const std::optional<bool> by_class = place ? base_.model().is_conv1d(base_.name_in_model(*place)) : std::nullopt;
    if (by_class == true || (place && is_open_clip_projection(*update.target, base_))) return true;
    // A class's "no" is not final: the names may be under a trainer's prefix, or the model may bring its own code.
    const bool has_flag = update.module.has_fan_in_fan_out_flag;
    if (!has_flag && !has_conv1d_name(update)) return false;
    if (const auto by_shape = transposed_by_shape(update, base_)) return *by_shape;
    if (place && place == base_.head()) return false;
    if (update.target != nullptr) {
      const auto layer = layers_.find(layer_of(update.target->path));
      if (layer != layers_.end() && layer->second) return *layer->second;
    }
    const bool is_class_sure = by_class && base_.find_loaded(update.module.path) != nullptr;
    return has_flag && !is_class_sure && (has_conv1d_name(update) || !has_conv1d_names_);
  }

 private:
  void record(const Target& target, bool is_transposed) {
    std::optional<bool>& known = layers_.try_emplace(layer_of(target.path), is_transposed).first->second;
    if (known != is_transposed) known.reset();
  }

  const Base& base_;
  /// Whether the weights of each layer are transposed; none if they differ.
  std::unordered_map<std::string_view, std::optional<bool>> layers_;
  bool has_conv1d_names_ = false;
};

/// PEFT treats all stacked parameters of a module alike, so one that is not square tells for the others.
class StackOrienter {
 public:
  StackOrienter(std::span<const Update> updates, const Base& base) : base_(base) {
    for (const Update& update : updates) {
      const ShapeView weight = weight_shape(update.target, base);
      if (!update.module.parameter.empty() && weight.size() == 3 && weight[1] != weight[2])
        modules_[models::module_of(update.target->path)] = update.shape(Role::a)[1] == weight[1];
    }
  }

  bool is_transposed(const Update& update) const {
    if (weight_shape(update.target, base_).size() != 3) return false;
    const std::string_view module = models::module_of(update.target->path);
    if (const auto known = modules_.find(module); known != modules_.end()) return known->second;
    const ShapeView gate_up = shape_of(module, models::gate_up_parameter);
    const ShapeView down = shape_of(module, models::down_parameter);
    const bool are_out_by_in = gate_up.size() == 3 && down.size() == 3 && gate_up[1] == 2 * down[2];
    if (are_out_by_in && update.follows_experts_orientation) return false;
    throw Error(Errc::unsupported,
                concat("the experts of ", quote(update.target->path),
                       " are square, and nothing tells which way round PEFT added its pair to them"),
                "merge it with the version of PEFT that trained it");
  }

 private:
  ShapeView shape_of(std::string_view module, std::string_view parameter) const {
    const auto found = base_.targets().find(concat(module, parameter));
    return weight_shape(found == base_.targets().end() ? nullptr : &found->second, base_);
  }

  const Base& base_;
  std::unordered_map<std::string_view, bool> modules_;
};

/// mlx-lm names an embedding's pair like any other.
bool is_mlx_embedding(const Update& update, const Base& base) {
  if (update.target != nullptr && update.target->weight == base.embedding()) return true;
  if (models::usual_role(update.module.path + ".weight") >= models::TokenRole::embedding) return true;
  return !has_conv1d_name(update) && transposed_by_shape(update, base) == true;
}

}  // namespace

void orient(std::span<Update> updates, const Base& base) {
  for (Update& update : updates) {
    if (update.module.is_mlx && update.has(Role::a)) update.module.is_embedding = is_mlx_embedding(update, base);
  }
  const Orienter orienter{updates, base};
  const StackOrienter stacks{updates, base};
  for (Update& update : updates) {
    update.is_transposed = !update.module.parameter.empty() ? stacks.is_transposed(update)
                           : is_linear(update)              ? orienter.is_transposed(update)
                                                            : update.module.is_embedding;
  }
}

bool is_open_clip_projection(const Target& target, const Base& base) {
  return target.weight && models::leaf_of(base.places()[*target.weight].name) == "text_projection";
}

}  // namespace ferry::lora
