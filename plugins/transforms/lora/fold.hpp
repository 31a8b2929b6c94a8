// The arithmetic of one folded tensor.
#pragma once

#include <variant>

#include "product.hpp"

namespace ferry::lora {

/// Adds `factor` times a tensor of the same shape.
struct Addend {
  Floats values;
  float factor;
};

/// Adds `factor` times what a saved tensor has more than the base's, in the rows that both have.
struct Difference {
  Floats saved;
  Floats base;
  float factor;
};

/// DoRA, which follows its adapter's Product: scales each row, or each column, by its magnitude over its length. As in
/// PEFT's forward pass, that length is of the weight with this Product alone, whatever other adapters have added.
struct Rescaling {
  Floats magnitudes;
  bool is_by_column;
};

using Step = std::variant<Product, Addend, Rescaling>;

struct Steps {
  std::vector<Difference> differences;  ///< They make the weight that the updates apply to.
  std::vector<Step> updates;
  bool is_stacked = false;  ///< The tensor is [experts, rows, columns].

  bool empty() const { return differences.empty() && updates.empty(); }
};

/// Computes F32. The tensor is seen as a matrix of its first axis by all the others; stacked experts
/// as their matrices one below another.
class Fold final : public Tiled {
 public:
  /// The tensor must not be empty.
  Fold(const Floats& start, ShapeView shape, Steps steps, const ferry_budget& budget);

  TileSizes sizes() const override;
  std::vector<Source> inputs() const override;
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override;
  /// Each pass finds the lengths for one Rescaling that cannot take them from the tile that it scales.
  void measure(const Tile& tile, std::span<std::byte> partial, std::span<std::byte> scratch) const override;
  void combine(const Tile& tile, std::span<const std::byte> partial) override;

 private:
  struct Pass {
    std::size_t step;
    std::vector<double> squares = {};  ///< For each column or row, while the pass runs.
    std::vector<float> factors = {};   ///< Once it has ended.
  };

  std::vector<Patch> patches_of(const Tile& tile, std::span<float> values) const;
  /// Fills a patch with the weight before any update.
  void read_start(const Patch& patch, std::span<float> scratch) const;
  void rescale(std::size_t step, const Patch& patch) const;
  const Rescaling& rescaling_of(const Pass& pass) const { return std::get<Rescaling>(steps_[pass.step]); }
  bool has_long_rows() const;
  std::uint64_t pass_tile_elements() const;

  Floats start_;
  std::vector<Difference> differences_;
  std::vector<Step> steps_;
  std::uint64_t rows_;
  std::uint64_t columns_;
  std::uint64_t tile_elements_;
  std::size_t scratch_floats_;
  std::vector<Pass> passes_;
};

}  // namespace ferry::lora
