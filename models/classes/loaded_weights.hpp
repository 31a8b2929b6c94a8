// Stored tensors under the names that loading gives them.
#pragma once

#include <set>
#include <unordered_set>

#include "classes/model_class.hpp"
#include "models/fit.hpp"
#include "models/quantised.hpp"

namespace ferry::models {

class LoadedWeights {
 public:
  /// All that loading puts into one of the model's tensors.
  struct Group {
    std::vector<const StoredTensor*> tensors;
    bool is_converted = false;
    std::size_t stacked_per_row = 0;
  };

  /// Without a class, names stay. A reference is read as if no trainer had wrapped it.
  LoadedWeights(const ModelClass* model, const std::vector<StoredTensor>& tensors, bool is_reference);

  /// The first name that loading gives a stored one.
  std::string loaded_name(std::string_view stored_name) const;

  const std::map<std::string, Group, std::less<>>& groups() const { return groups_; }
  const Group* find(std::string_view name) const;
  Stored lookup(std::string_view stored_name) const;
  /// Whether the model gets this tensor, under its own name or under one that is tied to it.
  bool provides(const std::string& name) const;
  /// Whether some name starts with this.
  bool has_under(std::string_view prefix) const;
  /// The numbers of the layers that have a tensor, in the list with this path.
  const std::set<std::uint64_t>& layers_in(const std::string& list) const;

  /// Whether some weight is packed or has scales.
  bool is_quantised() const { return is_quantised_; }
  /// Whether the names are those of a bare model, which loading puts under the base prefix.
  bool is_bare_model() const { return is_bare_model_; }

 private:
  void note_layers(const std::string& name);

  const ModelClass* model_;
  std::map<std::string, Group, std::less<>> groups_;
  std::unordered_map<std::string_view, const StoredTensor*> by_stored_name_;
  std::unordered_map<std::string, std::set<std::uint64_t>> layers_;
  bool is_quantised_ = false;
  bool is_bare_model_ = true;
};

}  // namespace ferry::models
