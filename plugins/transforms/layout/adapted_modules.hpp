// Which weights an adapter names. It only decides what is moved for the fold, which then does the exact matching.
#pragma once

#include <set>
#include <unordered_map>

#include "lora/wrappers.hpp"
#include "weights.hpp"

namespace ferry::layout {

class AdaptedModules {
 public:
  explicit AdaptedModules(const CheckpointView& adapter);

  /// Whether the adapter has a module for this tensor, or for its like in another layer or expert.
  bool names(std::string_view tensor) const;
  bool names_input_of(const Move& move) const;
  bool names_output_of(const Move& move) const;

  /// Whether it changes anything in the numbered layers, and anything outside them, such as the embedding.
  bool reaches_layers() const { return reaches_layers_; }
  bool reaches_beyond_layers() const { return reaches_beyond_layers_; }
  /// The rows of the embedding, if it has that whole.
  std::optional<std::uint64_t> embedding_rows() const { return embedding_rows_; }
  /// Whether it only adds to weights, so that its effect does not depend on the adapters before it.
  bool only_adds() const { return only_adds_; }

 private:
  /// The parts of a pipeline that have each path.
  using Paths = std::unordered_map<std::string, std::set<lora::Component>>;

  bool has_module(std::string_view path) const;

  Paths own_paths_;
  Paths inner_paths_;  ///< Without their first name, which may be that of a model's body.
  std::optional<std::uint64_t> embedding_rows_;
  bool reaches_layers_ = false;
  bool reaches_beyond_layers_ = false;
  bool only_adds_ = true;
};

/// Whether a tensor's name has the number of a layer in it.
bool is_in_layer(std::string_view name);

}  // namespace ferry::layout
