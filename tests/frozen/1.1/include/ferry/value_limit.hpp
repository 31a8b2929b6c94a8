// The limit "objects", which bounds the memory that the parsed values of a header take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "ferry/error.hpp"

namespace ferry {

/// How many values a header of that size may hold under the limit. One byte of a file can become a value of some 200
/// in memory, so a small header gets no more than the limit. A checkpoint of very many tensors needs more values, but
/// has their names to show for it, so each 40 MB of header, up to 256 MiB, allow as many again.
inline std::uint64_t most_values_in(std::uint64_t header_bytes, std::uint64_t objects_limit) {
  constexpr std::uint64_t megabyte = 1'000'000;
  constexpr std::uint64_t largest_counted_bytes = 256 << 20;
  constexpr std::uint64_t megabytes_for_as_many_again = 40;
  if (objects_limit > UINT32_MAX) return objects_limit;
  const std::uint64_t megabytes = std::min(header_bytes, largest_counted_bytes) / megabyte;
  return objects_limit + objects_limit * megabytes / megabytes_for_as_many_again;
}

/// Fails, naming `what` and the remedy, if a header of that size may not hold `count` values.
inline void check_value_count(std::uint64_t count, std::uint64_t header_bytes, std::uint64_t objects_limit,
                              std::string_view what) {
  if (count <= objects_limit) return;
  const std::uint64_t most = most_values_in(header_bytes, objects_limit);
  if (count <= most) return;
  throw Error(Errc::limit, concat(what, " is ", count, ", above the limit of ", most),
              "if you trust the file, raise it with --limit objects=N");
}

}  // namespace ferry
