#include "classes/loaded_weights.hpp"

#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

// Lists of layers nest three deep in real models. Each one that is noted copies the name's beginning.
constexpr std::size_t most_nested_lists = 8;

/// diffusers has renamed the modules of an autoencoder's attention, and gives old files the new names as it loads them.
std::string name_in_diffusers(std::string name) {
  constexpr std::string_view attention = "mid_block.attentions.0.";
  constexpr auto renamed = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"query.", "to_q."}, {"key.", "to_k."}, {"value.", "to_v."}, {"proj_attn.", "to_out.0."}});
  const std::size_t at = name.find(attention);
  for (const auto& [old_name, new_name] : renamed) {
    if (at != std::string::npos && std::string_view{name}.substr(at + attention.size()).starts_with(old_name))
      return name.replace(at + attention.size(), old_name.size(), new_name);
  }
  return name;
}

}  // namespace

LoadedWeights::LoadedWeights(const ModelClass* model, const std::vector<StoredTensor>& tensors, bool is_reference)
    : model_(model) {
  by_stored_name_.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) by_stored_name_.emplace(tensor.name, &tensor);
  const Lookup stored = [this](std::string_view name) { return lookup(name); };
  for (const StoredTensor& tensor : tensors) {
    // "_blocks" is also an ordinary word, so only integers count as packed.
    const bool is_packed = is_packed_name(tensor.name) && lookup(tensor.name) == Stored::quantised;
    is_quantised_ = is_quantised_ || is_packed || weight_of_scale(tensor.name, stored);
    std::string name = is_packed ? unpacked_name(tensor.name) : std::string{tensor.name};
    if (is_reference) name = without_training_wrappers(name);
    Loaded loaded = model == nullptr ? Loaded{{name_in_diffusers(std::move(name))}} : model->load(name);
    is_bare_model_ = is_bare_model_ && loaded.gained_prefix;
    for (std::string& one : loaded.names) {
      const auto [entry, is_new] =
          groups_.try_emplace(std::move(one), Group{{}, loaded.is_converted, loaded.stacked_per_row});
      entry->second.tensors.push_back(&tensor);
      if (is_new) note_layers(entry->first);
    }
  }
}

void LoadedWeights::note_layers(const std::string& name) {
  std::size_t count = 0;
  for (const std::string_view word : split(module_of(name), '.')) {
    const auto number = parse_number<std::uint64_t>(word);
    if (!number || word.data() == name.data()) continue;
    layers_[name.substr(0, std::size_t(word.data() - name.data()) - 1)].insert(*number);
    if (++count == most_nested_lists) return;
  }
}

std::string LoadedWeights::loaded_name(std::string_view stored_name) const {
  return model_ == nullptr ? name_in_diffusers(std::string{stored_name}) : model_->load(stored_name).names.front();
}

const LoadedWeights::Group* LoadedWeights::find(std::string_view name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() ? nullptr : &found->second;
}

Stored LoadedWeights::lookup(std::string_view stored_name) const {
  const auto found = by_stored_name_.find(stored_name);
  if (found == by_stored_name_.end()) return Stored::nothing;
  // An index does not say, and a scale's name is then the only sign.
  return found->second->is_float && found->second->shape ? Stored::floats : Stored::quantised;
}

bool LoadedWeights::provides(const std::string& name) const {
  const auto is_stored = [this](const std::string& one) { return groups_.contains(one); };
  if (is_stored(name)) return true;
  return model_ != nullptr && std::any_of(model_->ties().begin(), model_->ties().end(), [&](const ClassTie& tie) {
           return is_among(name, tie.names) && std::any_of(tie.names.begin(), tie.names.end(), is_stored);
         });
}

bool LoadedWeights::has_under(std::string_view prefix) const {
  const auto first = groups_.lower_bound(prefix);
  return first != groups_.end() && first->first.starts_with(prefix);
}

const std::set<std::uint64_t>& LoadedWeights::layers_in(const std::string& list) const {
  static const std::set<std::uint64_t> none;
  const auto found = layers_.find(list);
  return found == layers_.end() ? none : found->second;
}

}  // namespace ferry::models
