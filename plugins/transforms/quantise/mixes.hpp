// llama-quantize's mixes: a usual type, and finer ones for the tensors that matter most.
#pragma once

#include "ferry/checkpoint_view.hpp"

namespace ferry::quantise {

struct Mix {
  std::string_view name;
  std::uint32_t file_type;  ///< llama.cpp's number for it.
  Dtype usual_type;
};

std::span<const Mix> mixes();

/// Whether llama.cpp can run with this tensor in blocks.
bool can_quantise(const TensorInfo& tensor);

/// The mix's type for each tensor, whatever the length of its rows; none for those that cannot be quantised.
std::vector<std::optional<Dtype>> types_in_mix(const Mix& mix, const CheckpointView& model, bool has_importance);

/// `type`, or what stands in for it if its blocks do not divide the rows.
Dtype fitted_to_rows(const Dtype& type, ShapeView shape);

}  // namespace ferry::quantise
