// Everything in a MEGA file but its payload.
#pragma once

#include "mega/directory.hpp"
#include "mega/footer.hpp"

namespace ferry::mega {

inline constexpr std::string_view magic = "MEGA";
inline constexpr std::uint32_t version = 1;

struct Header {
  Value metadata;  ///< With the footer's laid over it.
  std::vector<Entry> entries;
  bool has_hints = false;  ///< Whether it has segment or expert tables.
  std::uint64_t payload_start = 0;
  Footer footer;

  std::uint64_t payload_size() const { return footer.base_size - payload_start; }
};

/// Checks that the pieces tile their tensors, lie inside the payload and share no bytes.
Header read_header(const Source& file, const Session& session);

/// The `-o alignment` of the session.
std::uint64_t chosen_alignment(const Session& session);

}  // namespace ferry::mega
