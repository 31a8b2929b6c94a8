// The text of the second signature, which binds all that MEGA's own statement leaves out.
#pragma once

#include <string>
#include <string_view>

#include "mega/header.hpp"

namespace ferry::mega {

/// The overlay's key for the second signature, in base64. megatensors ignores it.
inline constexpr std::string_view header_signature_key = "mega.trust.header.signature";

/// Holds a digest of the file's bytes up to the payload: the names, shapes, dtypes, offsets, tables and metadata. A
/// second digest is of the overlay, which can replace that metadata. The overlay has the first statement, and so the
/// payload's digest too.
std::string header_statement(const Source& file, std::uint64_t payload_start, const Value& overlay);

}  // namespace ferry::mega
