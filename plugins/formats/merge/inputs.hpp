// The models of a merge, with their tensors under names that all of them share.
#pragma once

#include <deque>
#include <map>

#include "ferry/catalog.hpp"
#include "models/model.hpp"
#include "recipe.hpp"

namespace ferry::merge {

/// How the key of Gemma's second embedding ends, which has an input for each layer in each row.
inline constexpr std::string_view embedding_per_layer = "embed_tokens_per_layer.weight";

/// A tensor's key is its name in the loaded model, so that GPT-2 with and without "transformer." has the same keys.
class InputModel {
 public:
  /// `lead` is the model that gives the config; null for that one itself.
  InputModel(const Reference& reference, const InputModel* lead, Catalog& catalog);

  const std::string& label() const { return label_; }
  const CheckpointView& checkpoint() const { return checkpoint_; }
  const std::optional<config::Config>& config() const { return config_; }
  /// Its tensors as the lead's class sees them.
  const models::Model& facts() const { return *facts_; }

  /// In order. A name that the model ties to another is left out, and so is a trainer's state.
  const std::vector<std::string>& keys() const { return keys_; }
  /// For a tied name, the tensor that stands in for it.
  std::optional<std::size_t> find(std::string_view key) const;
  std::string key_of(std::string_view stored_name) const;
  bool has_key_with(std::string_view part) const;

  /// None if it is not known which tensor is the embedding.
  std::optional<std::uint64_t> embedding_rows() const;

  /// Whether it is a single file of Stable Diffusion or its like, whose other components differ from file to file.
  bool is_diffusion_model() const { return is_diffusion_model_; }

  /// The length of each of its lists of layers.
  const std::map<std::string, std::uint64_t, std::less<>>& lists() const { return lists_; }

 private:
  void index_tensors(const Session& session);
  void follow_ties(const std::vector<models::Tie>& ties);

  std::string label_;
  ChildCheckpoint checkpoint_;
  std::optional<config::Config> config_;
  std::deque<std::string> plain_names_;  ///< Without the wrappers of training.
  std::optional<models::Model> facts_;
  std::vector<std::string> keys_;
  std::map<std::string, std::size_t, std::less<>> index_of_;
  std::map<std::string, std::uint64_t, std::less<>> lists_;
  bool is_diffusion_model_ = false;
  mutable std::map<std::string, bool, std::less<>> has_key_with_;  ///< A filter asks this for every tensor.
};

/// In the order of the recipe's. The first is the lead.
using InputModels = std::deque<InputModel>;

/// What is wrong with the inputs, gathered so that one error lists it all.
class Mismatches {
 public:
  /// Of each `kind`, only the first few are shown.
  void add(const std::string& kind, std::string text, std::string hint = {});
  void fail_if_any() const;

 private:
  std::map<std::string, std::vector<std::string>> by_kind_;
  std::vector<std::string> hints_;
};

/// The sum of two adapters' products is not the product of their sums, so their factors cannot be merged.
void require_no_adapters(const InputModels& inputs);

}  // namespace ferry::merge
