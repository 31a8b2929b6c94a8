// Codes with their scales applied.
#pragma once

#include "ferry/tiled.hpp"
#include "kernels.hpp"
#include "scale_grid.hpp"

namespace ferry::dequantise {

/// All sources hold dense F32, but for `groups`. At most one of `zeros`, `biases` and `divides` is set.
struct Scaling {
  ScaleGrid grid;
  Source scales;
  Source zeros = {};   ///< One for each scale, taken off before scaling.
  Source biases = {};  ///< One for each scale, added afterwards.
  bool divides = false;
  /// I32: for each column, which of its row's scales it has. Without it, neighbouring columns share one.
  Source groups = {};
};

class Scaled final : public Tiled {
 public:
  Scaled(const Floats& codes, Scaling scaling, const Kernels& kernels)
      : codes_(codes), scaling_(std::move(scaling)), kernels_(kernels) {}

  std::vector<Source> inputs() const override;
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;

 private:
  class Windows;

  std::uint64_t first_scale_of(std::uint64_t row) const;
  void scale_in_runs(std::uint64_t row, std::uint64_t column, std::span<float> values, Windows& windows) const;
  /// Empty if the columns are in their usual groups.
  std::vector<std::int32_t> read_groups() const;
  void scale_by_groups(std::uint64_t row, std::span<const std::int32_t> groups, std::span<float> values,
                       Windows& windows) const;

  Floats codes_;
  Scaling scaling_;
  Kernels kernels_;
};

}  // namespace ferry::dequantise
