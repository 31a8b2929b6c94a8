// Which elements of a weight each of its scales covers.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry::dequantise {

/// Rows and columns.
using BlockSize = std::array<std::uint64_t, 2>;

/// What a config or the user says of the blocks.
struct BlockRules {
  std::vector<BlockSize> sizes = {};
  bool is_required = false;  ///< Then a scale for each tensor or row does not fit either.
  bool may_guess = true;     ///< The size of the blocks from the shapes, if there are no `sizes`.
};

/// Along one axis. The last block may be cut short.
struct GridAxis {
  std::uint64_t length;
  std::uint64_t block;

  std::uint64_t scale_count() const { return length / block + (length % block == 0 ? 0 : 1); }
};
using ScaleGrid = std::vector<GridAxis>;

/// One scale for all of a weight, which must have elements.
inline ScaleGrid whole_grid(ShapeView weight) { return {{element_count(weight), element_count(weight)}}; }

/// From "ROWSxCOLUMNS", as the user gives it.
BlockSize parse_block_size(std::string_view text);
/// From a config's list of two sizes; none for anything else.
std::optional<BlockSize> block_size_in(const Value& list);

/// One scale for each `group` elements of each row.
ScaleGrid grid_of_groups(ShapeView weight, std::uint64_t group);

/// Fails if the scale does not fit. The last axis is as long as it can be made.
ScaleGrid fit_scale(const TensorInfo& weight, const TensorInfo& scale, const BlockRules& rules, const Session& session);

}  // namespace ferry::dequantise
