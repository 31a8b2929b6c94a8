// The text that a MEGA signature is made over.
#pragma once

#include "ferry/error.hpp"

namespace ferry::mega {

struct Statement {
  std::string publisher;
  std::string model_id;
  std::string payload_sha256;   ///< In lower-case hexadecimal.
  std::int64_t created_at = 0;  ///< In Unix seconds.
  std::int64_t expires_at = 0;
  /// Whether a second signature covers the header. The signed text says so, or else removing that signature would pass
  /// unseen. megatensors refuses a further line, so the mark is a zero before `created_at`, which leaves its value.
  bool has_header_signature = false;

  static Statement parse(std::string_view text);
  std::string text() const;
};

}  // namespace ferry::mega
