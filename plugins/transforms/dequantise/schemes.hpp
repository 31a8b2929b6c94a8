// The ways in which weights are quantised.
#pragma once

#include "component.hpp"

namespace ferry::dequantise {

/// Plans to dequantise all of a component, or fails. Takes what describes the quantising out of the catalog.
void plan_component(Component& component);

// Each scheme takes the tensors that it knows, and fails for a variant that it does not.

void plan_bitsandbytes(Component& component);
void plan_comfy(Component& component);
void plan_torchao(Component& component);
void plan_torch(Component& component);
void plan_quanto(Component& component);
void plan_mxfp4(Component& component);
void plan_compressed_tensors(Component& component);
void plan_gptq(Component& component);
void plan_awq(Component& component);
void plan_mlx(Component& component);
void plan_modelopt(Component& component);
/// Weights of FP8 with one scale beside them, whoever wrote them.
void plan_fp8(Component& component);

// What several schemes share.

/// Codes that are stored one to an element, with a scale and perhaps a zero point for each block of them.
Expansion scaled_codes(std::string scheme, std::string name, const Part& codes, const Part& scale,
                       const std::optional<Part>& zero, const ScaleGrid& grid);

/// E2M1 codes in pairs, with an E4M3 scale for each 16 and a second one for all.
struct Nvfp4 {
  Part codes;
  Part scale;
  Part global_scale;
  bool divides = false;  ///< By the global scale.
  bool is_high_first = false;
  bool is_swizzled = false;
};
Expansion nvfp4(std::string scheme, std::string name, const Nvfp4& parts);

/// The scales of a matrix, from the padded order in which NVIDIA's tensor cores read them.
void require_swizzled(const Part& scale, std::uint64_t rows, std::uint64_t columns);
View unswizzled(const Decoder& decoder, const Part& scale, std::uint64_t rows, std::uint64_t columns);

/// Puts each plain weight where a pickle had the object of torchao that held its codes.
void replace_torchao_objects(Value& tree, const Changes& changes, const CheckpointView& input);

}  // namespace ferry::dequantise
