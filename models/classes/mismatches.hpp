// Finding where weights differ from their class and from their reference.
#pragma once

#include "classes/loaded_weights.hpp"

namespace ferry::models {

/// Tensors are listed by the names that the loaded model has for them.
struct Mismatches {
  std::map<std::string, std::string> missing;      ///< With the name to show.
  std::map<std::string, std::string> misshapen;    ///< With a description.
  std::map<std::string, std::string> short_lists;  ///< Lists that lack whole layers, with a description.
  std::set<std::string> absent_head;               ///< All that lies outside the base model, if none of it is stored.
  std::set<std::string> unexpected;                ///< By their stored names.
  /// The config keys that the weights contradict, with the values that the weights suggest.
  std::map<std::string, std::set<std::uint64_t>> other_values;

  bool lacks_tensors() const { return !missing.empty() || !short_lists.empty(); }
};

/// With the tensors that the class has under every config.
void compare_with_class(const ModelClass& model, const config::Config& config, const LoadedWeights& weights,
                        Mismatches& found);

/// `model` may be null.
void compare_with_reference(const ModelClass* model, const config::Config& config, const LoadedWeights& weights,
                            const LoadedWeights& reference, const std::vector<std::uint64_t>& new_sizes,
                            Mismatches& found);

/// The sizes that the config gives a tensor's axes; empty if the table has no formula for it.
std::vector<std::optional<std::uint64_t>> stated_shape(const ModelClass& model, std::string_view name);

/// Whether it lies in a layer beyond those that the config asks for.
bool is_in_spare_layer(const ModelClass& model, std::string_view name);

}  // namespace ferry::models
