#include "lora/base.hpp"

#include <set>

#include "lora/keys.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

std::string_view first_part(std::string_view path) { return path.substr(0, path.find('.')); }

/// A path without its first part. Empty unless two parts are left, since one alone says too little.
std::string_view inner_path(std::string_view path) {
  const std::size_t dot = path.find('.');
  return dot == path.rfind('.') ? std::string_view{} : path.substr(dot + 1);
}

std::vector<Place> stored_places(const CheckpointView& checkpoint) {
  const bool has_peft_layers = Keys{checkpoint}.are_of_live_model();
  std::vector<Place> places;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const std::string_view name = checkpoint.tensor(index).name;
    const auto kind = has_peft_layers && is_added_by_peft(name) ? Place::Kind::unmerged : Place::Kind::stored;
    places.push_back({kind, has_peft_layers ? name_before_peft(name) : std::string{name}, index});
  }
  return places;
}

std::vector<std::string> unwrapped_names(const std::vector<Place>& places) {
  std::vector<std::string> names;
  names.reserve(places.size());
  for (const Place& place : places) names.push_back(models::without_training_wrappers(place.name));
  return names;
}

models::Model model_of(const std::optional<config::Config>& config, const std::vector<std::string>& names) {
  const std::vector<std::string_view> views{names.begin(), names.end()};
  return config ? models::Model{config->root(), views} : models::Model{Value{}, views};
}

void add_tensor(Base::Targets& targets, std::string_view name, std::size_t place) {
  const std::string_view leaf = models::leaf_of(name);
  const bool is_of_attention = leaf == "in_proj_weight" || leaf == "in_proj_bias";
  const bool is_in_module = leaf != name && (leaf == "weight" || leaf == "bias" || is_of_attention);
  const std::string path{is_in_module ? name.substr(0, name.size() - leaf.size() - 1) : name};
  Target& target = targets.try_emplace(path, Target{path}).first->second;
  std::optional<std::size_t>& slot = is_in_module && leaf.ends_with("bias") ? target.bias : target.weight;
  if (!slot || !is_of_attention) slot = place;
  // PEFT saves an attention module's own tensors by their full names.
  if (is_in_module && is_of_attention) targets.try_emplace(std::string{name}, Target{std::string{name}, place});
}

const Target* find_in(const Base::Targets& targets, std::string_view path) {
  const auto found = targets.find(std::string{path});
  return found == targets.end() ? nullptr : &found->second;
}

bool may_be_part(const Target& target, Component named) {
  using enum Component;
  if (target.component == any) return true;
  if (target.component == transformer) return named != denoiser_2 && named != vae;
  if (named != transformer || target.component == denoiser_2) return false;
  return target.component == denoiser || target.path.find("transformer.") != std::string::npos;
}

/// The modules under a key that are of the component that the adapter names, or else those that either side leaves
/// open. None is of another tower.
template <class Index>
std::vector<const Target*> look_up(const Index& index, std::string_view key, Component component, Tower tower) {
  const auto found = index.find(std::string{key});
  if (found == index.end()) return {};
  std::vector<const Target*> targets = found->second;
  std::erase_if(targets, [&](const Target* one) { return are_other_towers(one->tower, tower); });
  if (component == Component::any) return targets;
  const bool is_there =
      std::any_of(targets.begin(), targets.end(), [&](const Target* one) { return one->component == component; });
  std::erase_if(targets, [&](const Target* one) {
    return is_there ? one->component != component : !may_be_part(*one, component);
  });
  return targets;
}

/// Whether a path starts with a wrapper that may stand for a part of a model, as "model." and "text_encoder." do.
bool has_named_wrapper(std::string_view path) {
  return unwrap(path.substr(models::training_prefix_of(path).size())).stages.size() > 1;
}

}  // namespace

Base::Base(const CheckpointView& checkpoint, std::optional<config::Config> config)
    : checkpoint_(checkpoint),
      config_(std::move(config)),
      places_(stored_places(checkpoint)),
      model_names_(unwrapped_names(places_)),
      model_(model_of(config_, model_names_)) {
  add_implied_places();
  if (!head_) guess_head();
  for (std::size_t place = 0; place < places_.size(); ++place) {
    if (places_[place].kind == Place::Kind::unmerged) continue;
    add_tensor(targets_, places_[place].name, place);
    if (const auto loaded = model_.renamed(name_in_model(place))) add_tensor(loaded_targets_, *loaded, place);
  }
  Component of_folder = unwrap(concat(checkpoint.folder_name(), '.')).component;
  if (of_folder == Component::transformer) of_folder = Component::denoiser;
  for (auto& [path, target] : targets_) add_to_indices(target, of_folder);
  for (auto& [path, target] : loaded_targets_) target.tower = tower_of(path, model_.class_name());
}

std::string Base::name_in_model(std::size_t place) const {
  return place < model_names_.size() ? model_names_[place] : models::without_training_wrappers(places_[place].name);
}

std::size_t Base::place_of(const models::Slot& slot) const {
  return slot.index ? *slot.index : implied_places_.at(slot.name);
}

void Base::add_implied_places() {
  for (const models::Tie& tie : model_.ties()) {
    const std::size_t source = *std::find_if(tie.begin(), tie.end(), [](const auto& one) { return one.index; })->index;
    const std::string prefix{models::training_prefix_of(places_[source].name)};
    for (const models::Slot& slot : tie) {
      if (!slot.index && implied_places_.try_emplace(slot.name, places_.size()).second)
        places_.push_back({Place::Kind::implied, prefix + slot.name, source});
    }
  }
  const auto place_if_any = [this](const std::optional<models::Slot>& slot) {
    return slot && (slot->index || implied_places_.contains(slot->name)) ? std::optional{place_of(*slot)}
                                                                         : std::nullopt;
  };
  embedding_ = place_if_any(model_.embedding());
  head_ = place_if_any(model_.head());
}

void Base::guess_head() {
  if (embedding_ && model_.are_ties_known()) return;
  if (!embedding_) {
    // The names are not those of the config's class, as under a trainer's own prefix.
    const models::Model by_names = model_of(std::nullopt, model_names_);
    if (by_names.embedding()) embedding_ = by_names.embedding()->index;
    if (by_names.head()) head_ = by_names.head()->index;
  }
  const Value* flag = config_ ? config_->find({std::string{models::tie_flag}}) : nullptr;
  if (head_ || !embedding_ || tensor_at(*embedding_).shape.size() != 2 || (flag != nullptr && flag->bits == 0)) return;

  std::string name = models::usual_head_name(places_[*embedding_].name);
  if (std::any_of(places_.begin(), places_.end(), [&](const Place& place) { return place.name == name; })) return;
  head_ = places_.size();
  is_head_guessed_ = true;
  places_.push_back({Place::Kind::implied, std::move(name), places_[*embedding_].source});
}

void Base::add_to_indices(Target& target, Component of_folder) {
  const Unwrapped unwrapped = unwrap(target.path);
  target.component = is_open(unwrapped.component) && of_folder != Component::any ? of_folder : unwrapped.component;
  target.tower = tower_of(target.path, model_.class_name());
  const std::string_view own = unwrapped.stages.back();
  by_own_path_[std::string{own}].push_back(&target);
  for (const std::string_view stage : unwrapped.stages) by_flat_path_[flattened(stage)].push_back(&target);
  if (const std::string_view inner = inner_path(own); !inner.empty())
    by_inner_path_[std::string{inner}].push_back(&target);
  first_parts_.insert(first_part(own));
}

const Target* Base::find_loaded(std::string_view path) const {
  const std::string prefix = concat(model_.base_prefix(), '.');
  if (const Target* same = find_in(loaded_targets_, path)) return same;
  if (const Target* longer = find_in(loaded_targets_, concat(prefix, path))) return longer;
  return path.starts_with(prefix) ? find_in(loaded_targets_, path.substr(prefix.size())) : nullptr;
}

const Target* Base::find_stored(std::string_view path, Tower tower) const {
  if (const Target* same = find_in(targets_, path)) return are_other_towers(same->tower, tower) ? nullptr : same;
  const Unwrapped unwrapped = unwrap(path);
  const std::string_view own = unwrapped.stages.back();
  std::vector<const Target*> found = unwrapped.is_flat
                                         ? look_up(by_flat_path_, flattened(own), unwrapped.component, tower)
                                         : look_up(by_own_path_, own, unwrapped.component, tower);
  if (found.size() == 1 && tower == Tower::unknown) {
    // "text_model." counts as a wrapper and "vision_model." does not, but a path without either may mean both.
    for (const Target* other : look_up(by_inner_path_, own, unwrapped.component, tower)) {
      if (are_other_towers(other->tower, found.front()->tower)) found.push_back(other);
    }
  }
  if (found.empty() && !unwrapped.is_flat) found = find_past_one_name(unwrapped, tower);
  if (found.size() <= 1) return found.empty() ? nullptr : found.front();
  std::set<std::string_view> paths;
  for (const Target* target : found) paths.insert(target->path);
  throw Error(Errc::invalid_argument,
              concat("the module ", quote(path), " is ambiguous: it matches ", quote_some(paths)),
              "make a copy of the adapter whose modules have the base's full names: ferry convert can rename them");
}

/// A model with a head keeps its body under a name of its own, such as "bert", which either side may lack. A side that
/// has a wrapper in that name's place may well mean another part of the model.
std::vector<const Target*> Base::find_past_one_name(const Unwrapped& path, Tower tower) const {
  const std::string_view own = path.stages.back();
  if (tower == Tower::unknown && first_parts_.contains(first_part(own))) return {};
  std::vector<const Target*> found;
  if (!has_named_wrapper(path.stages.front())) found = look_up(by_inner_path_, own, path.component, tower);
  if (!found.empty() || first_parts_.contains(first_part(own))) return found;
  found = look_up(by_own_path_, inner_path(own), path.component, tower);
  std::erase_if(found, [](const Target* one) { return has_named_wrapper(one->path); });
  return found;
}

const Target& Base::add_module(const std::string& path, bool has_bias) {
  const std::string prefix{models::training_prefix_of(places_.front().name)};
  const auto add = [&](std::string_view leaf) {
    places_.push_back({Place::Kind::added, concat(prefix, path, leaf), std::nullopt});
    add_tensor(targets_, concat(path, leaf), places_.size() - 1);
  };
  add(".weight");
  if (has_bias) add(".bias");
  return targets_.at(path);
}

}  // namespace ferry::lora
