// What a safetensors file holds, and where.
#pragma once

#include "ferry/checked.hpp"
#include "ferry/checkpoint_view.hpp"
#include "ferry/plugin.h"
#include "safetensors/header.hpp"

namespace ferry::safetensors {

inline constexpr ferry_option trailing_bytes_option{"trailing-bytes", "refuse|ignore",
                                                    "What to do with bytes after the last tensor (default refuse)",
                                                    FERRY_OPTION_READ};

/// Whether these first bytes are a length and the start of a JSON object.
bool starts_like_header(std::string_view head);

class Contents {
 public:
  /// Checks that the tensors' ranges leave no holes and share no bytes, and that nothing follows them.
  Contents(Source file, const Session& session);
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;

  std::string_view json() const { return json_; }
  const Header& header() const { return header_; }
  const std::string* find_metadata(std::string_view key) const;
  Chunk chunk_of(const Entry& entry) const { return {file_, checked_add(data_start(), entry.begin)}; }

  /// Fails if the file ends inside a tensor.
  void require_complete() const;

 private:
  std::uint64_t data_start() const { return length_bytes + json_.size(); }

  Source file_;
  std::string json_;
  Header header_;
  std::uint64_t data_size_;
};

}  // namespace ferry::safetensors
