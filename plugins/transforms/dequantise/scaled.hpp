// An FP8 weight times its scales, seen as F32 bytes.
#pragma once

#include "floats.hpp"
#include "fp8_codes.hpp"
#include "scale_grid.hpp"

namespace ferry::dequantise {

class Scaled final : public GroupedFloats {
 public:
  /// With no source of scales, every scale is 1.
  Scaled(Source codes, const Dtype& code_type, Source scales, const Dtype& scale_type, ScaleGrid grid)
      : GroupedFloats(1),
        codes_(codes),
        expand_(expander_for(code_type)),
        scales_(scales),
        scale_type_(scale_type),
        grid_(std::move(grid)) {}

 private:
  void expand(std::uint64_t first, std::size_t count, std::byte* floats) const override;
  std::uint64_t first_scale_of(std::uint64_t row) const;

  Source codes_;
  ExpandCodes expand_;
  Source scales_;
  Dtype scale_type_;
  ScaleGrid grid_;
};

}  // namespace ferry::dequantise
