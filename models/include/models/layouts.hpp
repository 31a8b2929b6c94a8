// Layouts: the ways in which libraries name, fuse and order the same weights. maps/ says how they relate.
#pragma once

#include <functional>

#include "ferry/value.hpp"

namespace ferry::models {

/// What a checkpoint shows of its layout.
struct LayoutClues {
  std::string_view format;  ///< Of the files that it was read from.
  const Value& metadata;
  std::function<bool(std::string_view)> has_tensor;
  std::function<std::vector<std::string_view>()> tensor_names;
  /// A companion's JSON; a null value if there is no such file, or if it cannot be read.
  std::function<Value(std::string_view)> read_json;
};

/// Such as "hf" or "torchtitan-0.2". Empty if nothing tells.
std::string detect_layout(const LayoutClues& clues);

/// The layout that a destination's readers need, if the checkpoint is in another that is known; otherwise empty.
/// `format` is the one that will be written, and is empty if a model folder may choose.
std::string_view needed_layout(const LayoutClues& clues, std::string_view format, bool is_model_folder);

/// The format in which a layout's own library keeps a folder; empty if any will do.
std::string_view folder_format_of(std::string_view layout);

/// The key under which a trainer keeps the weights, with its dot. The first is for weights that stand alone.
inline constexpr auto weight_roots = std::to_array<std::string_view>({"", "model.", "module.", "model.module."});

}  // namespace ferry::models
