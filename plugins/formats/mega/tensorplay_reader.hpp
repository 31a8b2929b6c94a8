// What TensorPlay records in a MEGA file's metadata: nesting, aliases, devices, byte order and checksums.
#pragma once

#include <unordered_map>

#include "mega/header.hpp"

namespace ferry::mega {

struct Nesting {
  Value tree;  ///< Null for a flat dict.
  /// Each name, with the index of its entry. An alias is a further name for an entry.
  std::vector<std::pair<std::string, std::size_t>> tensors;
};

Nesting read_nesting(const Header& header, const Session& session);

class TensorPlayKeys {
 public:
  TensorPlayKeys(const Value& metadata, const Session& session);

  bool is_big_endian() const { return is_big_endian_; }
  /// Empty if it is not recorded.
  std::string_view device_of(const Entry& entry) const;
  std::optional<Checksum> checksum_of(const Entry& entry) const;

 private:
  std::unordered_map<std::string, std::string> devices_;
  std::unordered_map<std::string, std::string> digests_;
  bool is_big_endian_ = false;
};

}  // namespace ferry::mega
