// The modules of a base model, found by the paths that adapters give them.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "lora/wrappers.hpp"
#include "models/model.hpp"

namespace ferry::lora {

/// A tensor of the model. The base's stored tensors come first, each at its index in the checkpoint.
struct Place {
  enum class Kind {
    stored,
    unmerged,  ///< The base is a PeftModel's state, and this is a tensor of the adapter within it.
    implied,   ///< The base leaves it out because it is tied.
    added,     ///< An adapter brings it.
  };

  Kind kind;
  std::string name;                   ///< Without PEFT's wrappers.
  std::optional<std::size_t> source;  ///< The tensor of the checkpoint that has its values. An added one has none.
};

/// A module, or a tensor that is neither a weight nor a bias; that counts as its own weight.
struct Target {
  std::string path;
  std::optional<std::size_t> weight = {};  ///< A place.
  std::optional<std::size_t> bias = {};
  Component component = Component::any;
  Tower tower = Tower::unknown;

  std::size_t first_place() const { return weight ? *weight : *bias; }
};

class Base {
 public:
  using Targets = std::unordered_map<std::string, Target>;

  Base(const CheckpointView& checkpoint, std::optional<config::Config> config);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;

  const CheckpointView& checkpoint() const { return checkpoint_; }
  /// It has been changed if an adapter was trained on another class.
  const std::optional<config::Config>& config() const { return config_; }
  const models::Model& model() const { return model_; }
  const std::vector<Place>& places() const { return places_; }
  /// The tensor that has the values of a place, which must not be an added one.
  TensorInfo tensor_at(std::size_t place) const { return checkpoint_.tensor(*places_[place].source); }
  /// The name by which `model` knows a place.
  std::string name_in_model(std::size_t place) const;
  std::size_t place_of(const models::Slot& slot) const;

  /// By the paths that the checkpoint gives them.
  const Targets& targets() const { return targets_; }
  /// The module that has this path once transformers has loaded the base, with or without the class's base prefix.
  const Target* find_loaded(std::string_view path) const;
  /// The module that the checkpoint calls so, give or take wrappers. Null if there is none. Fails if there are several.
  const Target* find_stored(std::string_view path, Tower tower) const;
  const Target& add_module(const std::string& path, bool has_bias);

  /// The places of the weights for a language model's tokens.
  std::optional<std::size_t> embedding() const { return embedding_; }
  std::optional<std::size_t> head() const { return head_; }
  /// The base stores no head, and nothing says whether it has one. If so, it is tied, and `head` has the usual name.
  bool is_head_guessed() const { return is_head_guessed_; }

 private:
  using Index = std::unordered_map<std::string, std::vector<const Target*>>;

  void add_implied_places();
  void guess_head();
  void add_to_indices(Target& target, Component of_folder);
  std::vector<const Target*> find_past_one_name(const Unwrapped& path, Tower tower) const;

  CheckpointView checkpoint_;
  std::optional<config::Config> config_;
  std::vector<Place> places_;
  std::vector<std::string> model_names_;
  models::Model model_;
  std::unordered_map<std::string, std::size_t> implied_places_;
  Targets targets_;
  Targets loaded_targets_;
  Index by_own_path_;
  Index by_flat_path_;
  Index by_inner_path_;  ///< The own path without its first part.
  std::unordered_set<std::string_view> first_parts_;
  std::optional<std::size_t> embedding_;
  std::optional<std::size_t> head_;
  bool is_head_guessed_ = false;
};

}  // namespace ferry::lora
