// The optional tables that follow the tensor directory.
#pragma once

#include "mega/header.hpp"

namespace ferry::mega {

/// Gives each chunked entry its pieces.
void read_chunk_table(Cursor& cursor, Header& header, const Session& session);

struct HintTables {
  bool exist = false;
  std::uint64_t payload_reach = 0;  ///< The end of the last byte range that a segment names.
};

/// Checks the segment and expert tables, which never alter a value, and moves past them.
HintTables read_hint_tables(Cursor& cursor, const Header& header, const Session& session);

}  // namespace ferry::mega
