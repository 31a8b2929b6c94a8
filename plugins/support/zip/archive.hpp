// Reading a zip archive by its central directory.
#pragma once

#include "ferry/session.hpp"
#include "ferry/source.hpp"

namespace ferry::zip {

struct Entry {
  std::string name;
  std::uint16_t flags;
  std::uint16_t method;
  std::uint32_t crc;
  std::uint64_t stored_size;
  std::uint64_t size;
  std::uint64_t header_offset;
};

/// The name of the first record, if these first bytes are a zip archive's.
std::optional<std::string_view> first_name(std::string_view head);

class Archive {
 public:
  Archive(Source file, const Session& session);
  /// For a probe, which has no session. Empty if the archive is damaged.
  static std::vector<Entry> peek(const Source& file);

  const std::vector<Entry>& entries() const { return entries_; }

  /// The entry's plain bytes, with its CRC-32 unless that is 0, which torch writes when it computes none.
  Source open(const Entry& entry) const;

 private:
  Source file_;
  std::vector<Entry> entries_;
};

}  // namespace ferry::zip
