// From a checkpoint to the pickle that torch.load turns back into it.
#pragma once

#include "ferry/layout.hpp"

namespace ferry::torch {

inline constexpr ferry_option protocol_option{"protocol", "2|3|4|5", "The pickle protocol (default 2)",
                                              FERRY_OPTION_WRITE};
inline constexpr std::uint32_t torch_traits = FERRY_HOLDS_TREE | FERRY_HOLDS_TIES | FERRY_HOLDS_LOCATIONS;

enum class Container { zip, stream };

struct Dump {
  int protocol;
  std::string pickle;
  /// The tensor behind each storage. A storage's key is its index here, in decimal.
  std::vector<std::size_t> storages;
};

/// Emits no global that torch.load(weights_only=True) refuses, unless the user allowed it.
Dump dump(const Layout& layout, Container container);
/// As `dump`, for a zip that holds only this part of the tree.
Dump dump_value(const Layout& layout, const Value& value);
/// The pickle of a zip that holds only this box, as a bare tensor in storage 0.
std::string dump_piece(const Layout& layout, const Piece& piece);

}  // namespace ferry::torch
