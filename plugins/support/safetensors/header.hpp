// A safetensors file is a little-endian u64 N, N bytes of JSON, and the data.
#pragma once

#include <deque>

#include "ferry/dtype.hpp"
#include "ferry/session.hpp"

namespace ferry::safetensors {

inline constexpr std::uint64_t length_bytes = 8;
/// The library refuses longer ones.
inline constexpr std::uint64_t longest_header = 100'000'000;
inline constexpr std::string_view metadata_key = "__metadata__";

inline bool is_supported(const Dtype& type) {
  return standard_dtype(type.name) && type != dtype::c32 && type != dtype::c128;
}

struct Entry {
  std::string_view name;
  Dtype dtype = {};
  /// Within the header's `extents`.
  std::size_t first_extent = 0;
  std::size_t rank = 0;
  /// From the start of the data.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Header {
  std::deque<Entry> entries;
  Shape extents;
  std::deque<std::string> decoded_names;
  std::vector<std::pair<std::string, std::string>> metadata;

  ShapeView shape_of(const Entry& entry) const { return ShapeView{extents}.subspan(entry.first_extent, entry.rank); }
};

/// The result refers to `json`.
Header parse_header(std::string_view json, const Session& session);

}  // namespace ferry::safetensors
