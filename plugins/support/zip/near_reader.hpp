// Small reads that lie close together.
#pragma once

#include "ferry/source.hpp"

namespace ferry::zip {

/// Keeps the last block that it read. A small archive's headers then take two reads in all, not several for each.
class NearReader {
 public:
  static constexpr std::uint64_t block_bytes = 1024;

  explicit NearReader(Source file) : file_(file) {}

  /// The view is valid until the next read. `ahead` is how much to fetch if the bytes are not at hand.
  std::string_view read(std::uint64_t offset, std::uint64_t count, std::uint64_t ahead = block_bytes) {
    if (offset < start_ || count > block_.size() || offset - start_ > block_.size() - count) {
      file_.require(offset, count, "the zip archive");
      block_ = file_.read(offset, std::max(count, std::min(ahead, file_.size() - offset)));
      start_ = offset;
    }
    return std::string_view{block_}.substr(offset - start_, count);
  }

 private:
  Source file_;
  std::uint64_t start_ = 0;
  std::string block_;
};

}  // namespace ferry::zip
