// Encoding metadata.
#pragma once

#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::gguf {

void append_text(std::string& bytes, std::string_view text);

struct EncodedMetadata {
  std::uint64_t count = 0;
  std::string bytes;
};

/// Warns of the entries that GGUF has no type for, and leaves them out.
EncodedMetadata encode_metadata(const Value& metadata, const Session& session);

}  // namespace ferry::gguf
