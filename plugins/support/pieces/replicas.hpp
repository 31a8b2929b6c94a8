// What several ranks hold under one name, which is one thing only if their values are equal.
#pragma once

#include <map>

#include "ferry/catalog.hpp"
#include "ferry/plugin.h"

namespace ferry::pieces {

inline constexpr ferry_option from_rank_option{
    "from-rank", "N", "Where ranks hold different values under one name, take this rank's (from 0)", FERRY_OPTION_READ};

/// The rank that the user chose, if any.
std::optional<std::uint64_t> chosen_rank(const Session& session);
[[noreturn]] void refuse_chosen_rank(std::uint64_t rank);

/// One rank's copy of a tensor, or of a box of one.
struct Replica {
  Dtype dtype;
  Shape shape;         ///< In elements.
  Source source = {};  ///< False if it has no data.
  std::uint64_t byte_offset = 0;
  Shape strides = {};
  std::uint32_t flags = 0;
  std::uint32_t storage_crc = 0;  ///< Of all of `source`; 0 if the file records none.

  Chunk chunk() const { return {.source = source, .byte_offset = byte_offset, .strides = strides, .flags = flags}; }
};

/// The zips' checksums nearly always settle it. The values are read only where those differ or are absent.
bool are_equal(const Replica& one, const Replica& other, Catalog& catalog);

/// The names under which ranks hold different values.
class Differences {
 public:
  /// Only the first pair of files that is given for a name is kept.
  void add(std::string_view name, const Source& first_file, const Source& other_file);
  bool contains(std::string_view name) const { return files_.contains(name); }

  /// For a value that is no tensor: adds a tensor of one byte to stand in its place in the tree. Selecting and renaming
  /// then treat it as they treat a tensor that differs, and it stops only a conversion that takes it.
  void add_stand_in(std::string_view name, Catalog& catalog) const;
  /// Once all the tensors are in the catalog.
  void refuse(Catalog& catalog) const;

 private:
  std::map<std::string, std::pair<Source, Source>, std::less<>> files_;
};

}  // namespace ferry::pieces
