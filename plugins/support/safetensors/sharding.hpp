// What torch.distributed.checkpoint adds to a safetensors file that holds pieces of tensors.
#pragma once

#include "safetensors/contents.hpp"

namespace ferry::safetensors {

/// JSON: {name: {"saved_offsets": [the piece's start on each axis]}}. Along the last axis, torch counts blocks.
inline constexpr std::string_view sharding_key = "DCP_SHARDING_INFO";
inline constexpr std::string_view offsets_key = "saved_offsets";
inline constexpr std::string_view dcp_version_key = "DCP_VERSION";
/// Ours, in every file: how many files there are.
inline constexpr std::string_view ranks_key = "ferry.ranks";
/// Ours, in the first file. JSON: {name: [dtype, the whole shape]}, in the checkpoint's order.
inline constexpr std::string_view tensors_key = "ferry.tensors";

inline bool is_sharding_metadata(std::string_view key) {
  return key == sharding_key || key == dcp_version_key || key == ranks_key || key == tensors_key;
}

/// "shard-00003-model-00001-of-00002.safetensors" is the first of two files that rank 2 may have.
struct ShardName {
  static std::optional<ShardName> parse(std::string_view file_name);
  std::string text() const;

  std::uint64_t rank;
  std::uint64_t index = 1;
  std::uint64_t index_count = 1;
};

/// Whether any piece in the JSON of DCP_SHARDING_INFO starts elsewhere than at its tensor's corner.
bool has_offset_above_zero(std::string_view json);

/// Where each piece starts, in elements. Without DCP_SHARDING_INFO, at zero.
class Origins {
 public:
  Origins(const Contents& contents, const Session& session);
  ShapeView of(const Entry& entry) const { return ShapeView{origins_}.subspan(entry.first_extent, entry.rank); }

 private:
  Shape origins_;
};

/// Of a JSON list; empty if it is anything else than a list of naturals.
std::optional<Shape> naturals_of(const Value& list);

}  // namespace ferry::safetensors
