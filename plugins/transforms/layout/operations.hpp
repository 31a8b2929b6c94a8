// The ways to rearrange tensors. Each comes with its inverse, which is why one map serves both directions.
#pragma once

#include <functional>
#include <map>

#include "ferry/view.hpp"

namespace ferry::layout {

/// A tensor on its way through a rule.
struct Item {
  View view;
  std::vector<std::size_t> origins;  ///< The tensors of the transform's input that it is made from.
};

/// The numbers of a layer or an expert, by placeholder.
using Numbers = std::map<std::string, std::uint64_t>;
/// All that one rule works on at once: for each layer or expert that is to be stacked, one item for each name.
using Bundle = std::map<Numbers, std::vector<Item>>;

struct Operation {
  std::function<void(Bundle&)> forward;
  std::function<void(Bundle&)> backward;
  bool is_only_a_check = false;
};

inline Operation inverse(const Operation& operation) {
  return {operation.backward, operation.forward, operation.is_only_a_check};
}

/// How an axis is divided among parts.
struct Division {
  Shape sizes;
  bool are_shares = false;   ///< The sizes say only how the parts compare.
  std::uint64_t groups = 1;  ///< The axis has this many groups, and each has a piece of every part.
};

/// A size that may be left for the other sizes to decide.
using OpenShape = std::vector<std::optional<std::uint64_t>>;

/// Fails unless each item has this shape.
Operation expect(const OpenShape& shape);
/// Several items to one.
Operation join(std::size_t axis, const Division& division);
/// Items with the numbers 0, 1 and so on to one with a new axis. `most` bounds the count when it is undone.
Operation stack(const std::string& placeholder, std::size_t axis, std::optional<std::uint64_t> count,
                std::uint64_t most);
/// As `stack`, along an axis that is there. Undoing it makes parts of one size, but for a smaller last one.
Operation join_numbered(const std::string& placeholder, std::size_t axis, std::uint64_t count);

// These work on each item by itself.
using ViewChange = std::function<View(const View&)>;
Operation item_by_item(ViewChange forward, ViewChange backward);
Operation transpose(std::size_t first, std::size_t second);
Operation permute(const std::vector<std::size_t>& axes);
Operation reshape(const OpenShape& from, const OpenShape& to);
/// Adds axes of size 1, at these places of the result.
Operation unsqueeze(const std::vector<std::size_t>& axes);
/// Within each group, the entries of the two halves take turns: a b c d e f becomes a d b e c f.
Operation interleave(std::size_t axis, std::uint64_t groups);
/// The halves change places.
Operation swap_halves(std::size_t axis);
/// Adds rows of zeros. Undoing it takes the first `from` rows of any number.
Operation pad(std::uint64_t from, std::uint64_t to);

/// The same for one of several items.
Operation for_part(std::size_t part, const Operation& operation);

}  // namespace ferry::layout
