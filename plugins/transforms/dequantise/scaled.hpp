// An FP8 weight times its scales, seen as F32 bytes.
#pragma once

#include "ferry/tiled.hpp"
#include "fp8_codes.hpp"
#include "scale_grid.hpp"

namespace ferry::dequantise {

class Scaled final : public Tiled {
 public:
  /// With no source of scales, every scale is 1.
  Scaled(Source codes, const Dtype& code_type, Source scales, const Dtype& scale_type, ScaleGrid grid)
      : codes_(codes),
        expand_(expander_for(code_type)),
        scales_(scales),
        scale_type_(scale_type),
        grid_(std::move(grid)) {}

  TileSizes sizes() const override { return {.scratch_bytes = 1}; }
  std::vector<Source> inputs() const override { return scales_ ? std::vector{codes_, scales_} : std::vector{codes_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;

 private:
  std::uint64_t first_scale_of(std::uint64_t row) const;

  Source codes_;
  ExpandCodes expand_;
  Source scales_;
  Dtype scale_type_;
  ScaleGrid grid_;
};

}  // namespace ferry::dequantise
