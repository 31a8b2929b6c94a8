// The footer overlay: metadata appended to a finished file, which adds to or replaces that of the header.
#pragma once

#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry::mega {

inline constexpr std::string_view footer_magic = "MGTF";
inline constexpr std::uint64_t trailer_bytes = 68;

struct Footer {
  std::uint64_t generation = 0;  ///< 0 if the file has no overlay.
  std::uint64_t base_size = 0;   ///< Of the file before any overlay.
  Value metadata = Value::dict();
};

/// Only the last overlay counts.
Footer read_footer(const Source& file, const Session& session);

/// An overlay is a block followed by a trailer.
std::string footer_block(const Value& metadata);
std::string footer_trailer(const Footer& footer, std::uint64_t block_offset, std::uint64_t block_size,
                           std::string_view block_sha256);

}  // namespace ferry::mega
