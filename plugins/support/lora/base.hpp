// The modules of a base model, found by the paths that adapters give them.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"
#include "lora/wrappers.hpp"

namespace ferry::lora {

/// A module, or a tensor that is neither a weight nor a bias; that counts as its own weight.
struct Target {
  std::string path;
  std::optional<std::size_t> weight = {};
  std::optional<std::size_t> bias = {};
  /// It is a head that the base leaves out because it is tied. `weight` is then the embedding's.
  bool is_implied = false;
  Component component = Component::any;
};

class Base {
 public:
  Base(const CheckpointView& checkpoint, const Session& session);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;

  const CheckpointView& checkpoint() const { return checkpoint_; }
  /// Null if there is none. Fails if there are several.
  const Target* find(std::string_view path) const;
  std::string weight_name(const Target& target) const;

  /// Of a language model's tokens. Either may be null.
  const Target* embedding() const { return embedding_; }
  const Target* head() const { return head_; }
  /// Whether its config says that the head is the embedding.
  bool declares_tie() const { return declares_tie_; }
  /// Whether its config names a class that predicts tokens; none if it names no class.
  std::optional<bool> needs_head() const { return needs_head_; }
  /// Whether its config names a family that stores linear weights as [in, out], as GPT-2 does.
  bool is_fan_in_fan_out() const { return is_fan_in_fan_out_; }

 private:
  using Index = std::unordered_map<std::string, std::vector<const Target*>>;

  void add_tensor(std::size_t index);
  void find_token_modules(bool may_be_tied);
  void add_to_indices(Target& target, Component of_folder);

  CheckpointView checkpoint_;
  std::unordered_map<std::string, Target> targets_;
  Index by_own_path_;
  Index by_flat_path_;
  Index by_inner_path_;  ///< The own path without its first part.
  std::unordered_set<std::string_view> first_parts_;
  const Target* embedding_ = nullptr;
  const Target* head_ = nullptr;
  bool declares_tie_ = false;
  std::optional<bool> needs_head_;
  bool is_fan_in_fan_out_ = false;
};

}  // namespace ferry::lora
