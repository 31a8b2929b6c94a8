// The entries of MEGA's tensor directory.
#pragma once

#include "ferry/cursor.hpp"
#include "ferry/dtype.hpp"
#include "ferry/session.hpp"

namespace ferry::mega {

enum class ChecksumKind : std::uint32_t { none, crc32, sha256 };

/// As the core and TensorPlay spell it.
const char* name_of(ChecksumKind kind);
ChecksumKind checksum_named(std::string_view name);
std::size_t digest_size(ChecksumKind kind);

/// Stored bytes that decode by themselves: a whole tensor, or one chunk of it.
struct Piece {
  std::uint64_t logical_offset = 0;  ///< Within the tensor.
  std::uint64_t logical_size = 0;
  std::uint64_t offset = 0;  ///< Within the payload.
  std::uint64_t stored_size = 0;
  bool is_compressed = false;
  std::uint32_t shuffle_width = 0;  ///< 0 if it is not shuffled.
  ChecksumKind checksum_kind = ChecksumKind::none;
  std::string digest = {};  ///< Of the stored bytes.

  /// Takes the flags and the codec number of a file, and checks them against the sizes.
  void set_encoding(std::uint32_t flags, std::uint32_t codec, std::uint32_t element_size);
  /// Reads the 32 bytes that hold a digest of any kind.
  void read_checksum(std::uint32_t kind, Cursor& cursor);
};

struct Entry {
  std::string name;
  Dtype dtype;
  Shape shape;
  bool is_chunked = false;
  std::uint32_t element_size = 0;  ///< For its chunks that are shuffled.
  std::vector<Piece> pieces = {};  ///< One, or its chunks in order.
};

bool has_dtype(const Dtype& type);

/// A chunked tensor comes without its pieces.
Entry read_entry(Cursor& cursor, const Session& session);

/// For a tensor in one piece. With `spells_encoding`, the entry's size does not depend on how the piece is encoded.
void append_entry(std::string& bytes, const Entry& entry, bool spells_encoding);

}  // namespace ferry::mega
