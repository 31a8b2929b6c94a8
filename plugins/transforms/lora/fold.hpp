// The arithmetic of one folded tensor, a tile at a time.
#pragma once

#include <variant>

#include "blas.hpp"
#include "cache.hpp"
#include "floats.hpp"

namespace ferry::lora {

/// A or B: [rank, length] if it is rank-major, else [length, rank].
struct Factor {
  Floats values;
  bool is_rank_major;
};

/// Adds `factor` times the product of a factor that runs along the rows and one that runs along the columns.
struct Product {
  Factor of_rows;
  Factor of_columns;
  std::uint64_t rank;
  float factor;
};

/// Adds `factor` times a tensor of the same shape.
struct Addend {
  Floats values;
  float factor;
};

/// DoRA: scales each row, or each column, to the length that `magnitudes` gives.
struct Rescaling {
  Floats magnitudes;
  bool is_by_column;
};

using Step = std::variant<Product, Addend, Rescaling>;

/// What all folds of one checkpoint share, so that memory does not grow with their number.
struct Workshop {
  Blas blas;
  Cache panels{64 << 20};
  Cache tiles{32 << 20};
};

/// Whole rows, or a piece of one long row; so its values lie together in the tensor.
struct Tile {
  std::uint64_t row;
  std::uint64_t column;
  std::size_t rows;
  std::size_t columns;
  std::uint64_t first;  ///< The index of its first value in the tensor.

  std::size_t size() const { return rows * columns; }
};

/// Tiles depend on the shape alone, which makes the values the same however they are asked for. Safe from many threads.
class Fold {
 public:
  /// The tensor must not be empty. It is seen as a matrix of its first axis by all the others.
  Fold(Floats start, ShapeView shape, std::vector<Step> steps, std::shared_ptr<Workshop> workshop);

  const Floats& start() const { return start_; }
  Workshop& workshop() const { return *workshop_; }
  /// Its mark on what it keeps in the workshop.
  std::uintptr_t owner() const { return reinterpret_cast<std::uintptr_t>(this); }
  std::vector<Source> inputs() const;
  /// Whether no tile can be made before all have been read.
  bool needs_first_pass() const;

  std::uint64_t tile_count() const;
  std::uint64_t tile_with(std::uint64_t value_index) const;
  Tile tile(std::uint64_t index) const;
  void compute(const Tile& tile, std::span<float> values) const { compute(tile, values, steps_.size()); }

 private:
  /// Of a Rescaling that spans tiles.
  struct FirstPass {
    std::mutex mutex;
    std::vector<float> factors;
  };

  void compute(const Tile& tile, std::span<float> values, std::size_t step_count) const;
  void add_product(std::size_t step, const Tile& tile, float* values) const;
  std::shared_ptr<Slot> panel(std::size_t step, bool is_of_rows, std::uint64_t begin, std::uint64_t first_rank) const;
  void rescale(std::size_t step, const Tile& tile, std::span<float> values) const;
  bool spans_tiles(const Rescaling& rescaling) const;
  const std::vector<float>& first_pass(std::size_t step) const;

  Floats start_;
  std::vector<Step> steps_;
  std::shared_ptr<Workshop> workshop_;
  std::uint64_t rows_;
  std::uint64_t columns_;
  std::uint64_t tile_rows_;
  std::uint64_t tile_columns_;
  std::uint64_t tiles_per_row_;
  mutable std::vector<FirstPass> first_passes_;  ///< By step.
};

}  // namespace ferry::lora
