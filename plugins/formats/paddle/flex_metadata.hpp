// A flex checkpoint's ID.metadata.
#pragma once

#include <map>

#include "ferry/catalog.hpp"

namespace ferry::paddle {

struct FlexTensor {
  std::string name;
  Dtype dtype;
  Shape shape;
  std::vector<Value> keys;  ///< Where it lay in the nested dicts.
};

struct FlexPiece {
  std::size_t tensor;
  Shape origin;
  Shape extent;
  Shape range;  ///< Of a flattened piece: the first row-major element of that box, and the one after the last.
};

struct FlexMetadata {
  std::vector<FlexTensor> tensors;
  /// Without replicas and empty pieces.
  std::map<std::string, std::vector<FlexPiece>> pieces_by_file;
  /// False for old metadata, in which a tensor is as large as its pieces reach.
  bool has_whole_shapes = true;
};

bool starts_like_flex_metadata(std::string_view head);
FlexMetadata read_flex_metadata(const Source& file, const Session& session);

}  // namespace ferry::paddle
