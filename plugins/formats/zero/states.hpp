// What is needed of a rank's two files. Of an optimizer's file that is only the master weights, never the moments.
#pragma once

#include <map>

#include "torch/stored_tensor.hpp"

namespace ferry::zero {

struct Parameter {
  std::string name;
  Shape shape;
};

struct ModelState {
  ModelState(const Source& source, Catalog& catalog);

  /// Of a frozen parameter: all of it, or in stage 3 this rank's part.
  const torch::StoredTensor& fragment_of(const Parameter& parameter) const;

  std::string file_name;
  /// The module's state dict, without the entries that are no tensors. In stage 3, parameters are empty there.
  std::vector<std::pair<std::string, torch::StoredTensor>> module;
  std::vector<std::string> other_entries;
  std::vector<std::string> buffer_names;
  std::vector<std::vector<Parameter>> groups;
  std::vector<Parameter> frozen;
  std::map<std::string, torch::StoredTensor> frozen_fragments;
  /// Each further name of a parameter, with its first.
  std::vector<std::pair<std::string, std::string>> shared;
  std::int64_t step_count = 0;
  /// How many of those steps overflowed, so that the optimizer never took them.
  std::int64_t skipped_count = 0;
  /// DeepSpeed before 0.14 may have had the optimizer take one step while it was set up.
  bool may_have_setup_step = true;
};

struct OptimizerState {
  OptimizerState(const Source& source, Catalog& catalog);

  bool is_stage3 = false;
  std::uint64_t rank_count = 0;
  /// This rank's vector for each group.
  std::vector<torch::StoredTensor> groups;
  /// For each group, how many elements follow each parameter. Empty if none do.
  std::vector<Shape> paddings;
  /// The optimizer's own count of steps, if it keeps one.
  std::optional<std::int64_t> step_count;
};

}  // namespace ferry::zero
