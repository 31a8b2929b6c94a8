// What a .metadata file says: the entries of the flattened state, and the items that store them.
#pragma once

#include <set>

#include "ferry/dtype.hpp"
#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry::dcp {

inline constexpr std::string_view metadata_name = ".metadata";
inline constexpr std::string_view metadata_module = "torch.distributed.checkpoint.metadata";
/// A field of our own for the checkpoint's metadata strings, which torch carries along unread.
inline constexpr std::string_view strings_field = "ferry_metadata";

/// torch counts the last axis in blocks.
inline Shape in_elements(Shape axes, const Dtype& type) {
  if (!axes.empty()) axes.back() = checked_mul(axes.back(), type.block_elements);
  return axes;
}

/// A tensor, or with no dtype any other value.
struct Entry {
  std::string name;
  std::vector<Value> keys;  ///< Its place in the nested state.
  std::optional<Dtype> dtype = {};
  Shape shape = {};
};

/// A range of a data file.
struct Place {
  std::string_view file;  ///< One of Metadata::files.
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  bool is_compressed = false;

  friend bool operator<(const Place& one, const Place& other) {
    return std::pair{one.file, one.offset} < std::pair{other.file, other.offset};
  }
};

/// A value, or a box of a tensor in elements.
struct Item {
  std::size_t entry;
  Shape origin;
  Shape extent;
  Place place;
};

struct Metadata {
  std::vector<Entry> entries;
  std::vector<Item> items;
  std::set<std::string, std::less<>> files;
  Value strings = Value::dict();
};

/// Leaves out the empty chunks.
Metadata read_metadata(const Source& file, const Session& session);

/// The ranges that it lists, used or not, with whether each is a tensor's. They refer to `files`.
std::vector<std::pair<Place, bool>> read_places(const Source& file, std::set<std::string, std::less<>>& files,
                                                const Session& session);

/// The items must be in the order of their entries.
std::string metadata_pickle(const Metadata& metadata);

}  // namespace ferry::dcp
