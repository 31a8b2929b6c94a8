#include "classes/mismatches.hpp"
#include "models/files.hpp"
#include "models/layers.hpp"
#include "models/model.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

std::string dotted(const config::Path& path) {
  std::string key;
  for (const std::string& word : path) key += key.empty() ? word : '.' + word;
  return key;
}

class ReferenceComparison {
 public:
  ReferenceComparison(const ModelClass* model, const config::Config& config, const LoadedWeights& weights,
                      const LoadedWeights& reference, Mismatches& found)
      : model_(model), config_(config), weights_(weights), reference_(reference), found_(found) {
    for (const std::string_view key : layer_count_keys) {
      for (const config::Path& path : config.paths_to(key))
        layer_counts_.emplace(config.find(path)->bits, dotted(path));
    }
    for (const config::Path& path : config.paths_to("vocab_size"))
      vocabularies_.emplace(config.find(path)->bits, dotted(path));
  }

  void run(const std::vector<std::uint64_t>& new_sizes) {
    // These are the sizes that edits change, and that the config then follows.
    stated_sizes_.insert(new_sizes.begin(), new_sizes.end());
    for (const auto& vocabulary : vocabularies_) stated_sizes_.insert(vocabulary.first);
    stated_sizes_.insert({member(config_.root(), "num_labels").bits, member(config_.root(), "id2label").entry_count()});

    for (const auto& [name, wanted] : reference_.groups()) {
      if (const LoadedWeights::Group* group = weights_.find(name)) {
        compare(name, *group, wanted);
      } else if (!weights_.provides(name) && is_needed(name, *wanted.tensors.front())) {
        add_missing(name, wanted.tensors.front()->name);
      }
    }
    const Lookup stored = [this](std::string_view name) { return weights_.lookup(name); };
    for (const auto& [name, group] : weights_.groups()) {
      const std::string_view stored_name = group.tensors.front()->name;
      // The table does not list what depends on a switch. A new head is such a module, which the reference lacks whole.
      const std::string module = model_ != nullptr ? model_->module_holding(name) : "";
      const bool is_in_new_module =
          !module.empty() && module.find('#') == std::string::npos && !reference_.has_under(module + '.');
      const bool is_known =
          is_in_new_module || (model_ != nullptr && (model_->is_listed(name) || model_->is_ignored_by_pattern(name)));
      if (!reference_.provides(name) && !is_known && !is_recomputed_buffer(name) &&
          !weight_of_scale(stored_name, stored) && usual_role(name) != TokenRole::head)
        found_.unexpected.emplace(stored_name);
    }
  }

 private:
  /// The number of layers in a list, if they are numbered from 0 without a gap; else 0.
  static std::uint64_t length_of(const std::set<std::uint64_t>& numbers) {
    return !numbers.empty() && *numbers.rbegin() == numbers.size() - 1 ? numbers.size() : 0;
  }

  /// Whether the weights end before this layer, just where the config says that they do.
  bool is_beyond_last_layer(const std::string& name) const {
    if (model_ != nullptr && is_in_spare_layer(*model_, name)) return true;
    const auto layer = layer_of(name);
    const std::uint64_t length = layer ? length_of(weights_.layers_in(std::string{layer->list})) : 0;
    return length > 0 && layer->number >= length && layer_counts_.contains(length) &&
           !layer_counts_.contains(length_of(reference_.layers_in(std::string{layer->list})));
  }

  /// Whether it served a quantised weight that is now stored as floats.
  bool is_spent_scale(std::string_view stored_name) const {
    if (!reference_.is_quantised()) return false;
    const auto weight = weight_of_scale(stored_name, [this](std::string_view one) { return reference_.lookup(one); });
    if (!weight) return !weights_.is_quantised() && (is_scale_name(stored_name) || is_fp8_marker(stored_name));
    const LoadedWeights::Group* group = weights_.find(reference_.loaded_name(unpacked_name(*weight)));
    return !weights_.is_quantised() || group == nullptr || group->tensors.front()->is_float;
  }

  bool is_needed(const std::string& name, const StoredTensor& tensor) const {
    if (is_spent_scale(tensor.name) || is_beyond_last_layer(name)) return false;
    // Another quantiser has other names for what stands in a weight's place.
    if (weights_.is_quantised() && !reference_.is_quantised() && leaf_of(name) == "weight" &&
        weights_.has_under(module_of(name)))
      return false;
    if (is_recomputed_buffer(name)) return false;
    if (model_ == nullptr) return usual_role(name) != TokenRole::head || !is_tie_flag_set(config_.root());
    // Only classifiers use a pooler, and bare models are published without one.
    const bool has_pooler = name.starts_with("pooler.") || name.find(".pooler.") != std::string::npos;
    if (has_pooler && (!model_->wraps_base_model() || !model_->token_weight("head").empty())) return false;
    return !model_->may_lack(name) && !model_->ignores(name);
  }

  void add_missing(const std::string& name, std::string_view stored_name) {
    const auto layer = layer_of(name);
    if (layer && !weights_.layers_in(std::string{layer->list}).contains(layer->number)) {
      if (found_.short_lists.contains(std::string{layer->list})) return;
      const auto key = layer_counts_.find(length_of(reference_.layers_in(std::string{layer->list})));
      const std::uint64_t length = length_of(weights_.layers_in(std::string{layer->list}));
      if (key != layer_counts_.end() && length > 0) found_.other_values[key->second].insert(length);
    }
    found_.missing[name] = stored_name;
    found_.absent_head.erase(name);
  }

  void compare(const std::string& name, const LoadedWeights::Group& group, const LoadedWeights::Group& wanted) {
    if (found_.misshapen.contains(name) || group.is_converted != wanted.is_converted) return;
    const auto sizes = model_ == nullptr ? std::vector<std::optional<std::uint64_t>>{} : stated_shape(*model_, name);
    if (group.is_converted && group.tensors.size() < wanted.tensors.size()) {
      // The number of experts was checked against the config, and a quantiser's state is counted in with its weight.
      if ((group.stacked_per_row > 0 && !sizes.empty() && sizes[0] && !weights_.is_quantised()) ||
          weights_.is_quantised() != reference_.is_quantised())
        return;
      for (const StoredTensor* part : wanted.tensors) {
        if (weights_.lookup(part->name) == Stored::nothing) found_.missing[std::string{part->name}] = part->name;
      }
    }
    const StoredTensor& tensor = *group.tensors.front();
    const StoredTensor* twin = wanted.tensors.front();
    for (const StoredTensor* part : wanted.tensors) twin = part->name == tensor.name ? part : twin;
    if (!tensor.shape || !twin->shape || tensor.is_float != twin->is_float ||
        (group.is_converted && twin->name != tensor.name))
      return;
    if (weights_.is_quantised() != reference_.is_quantised() && tensor.shape->size() > 1) return;
    compare_shapes(name, tensor, *twin->shape, group.is_converted ? decltype(sizes){} : sizes);
  }

  void compare_shapes(const std::string& name, const StoredTensor& tensor, ShapeView wanted,
                      const std::vector<std::optional<std::uint64_t>>& stated) {
    const ShapeView shape = tensor.shape.value_or(ShapeView{});
    bool fits = shape.size() == wanted.size();
    for (std::size_t axis = 0; shape.size() == wanted.size() && axis < shape.size(); ++axis) {
      const bool is_stated = axis < stated.size() && stated[axis] == shape[axis];
      if (shape[axis] == wanted[axis] || is_stated || stated_sizes_.contains(shape[axis])) continue;
      fits = false;
      if (const auto key = vocabularies_.find(wanted[axis]); key != vocabularies_.end() && axis == 0)
        found_.other_values[key->second].insert(shape[axis]);
    }
    if (!fits)
      found_.misshapen[name] = concat(quote(tensor.name), " is ", shape_text(shape), ", not ", shape_text(wanted));
  }

  const ModelClass* model_;
  const config::Config& config_;
  const LoadedWeights& weights_;
  const LoadedWeights& reference_;
  Mismatches& found_;
  // The config's values, each with the first key that has it.
  std::map<std::uint64_t, std::string> layer_counts_;
  std::map<std::uint64_t, std::string> vocabularies_;
  std::set<std::uint64_t> stated_sizes_;
};

}  // namespace

void compare_with_reference(const ModelClass* model, const config::Config& config, const LoadedWeights& weights,
                            const LoadedWeights& reference, const std::vector<std::uint64_t>& new_sizes,
                            Mismatches& found) {
  ReferenceComparison{model, config, weights, reference, found}.run(new_sizes);
}

}  // namespace ferry::models
