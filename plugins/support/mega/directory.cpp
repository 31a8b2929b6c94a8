#include "mega/directory.hpp"

#include "mega/metadata.hpp"

namespace ferry::mega {
namespace {

// The optional fields of an entry, which follow it in this order.
constexpr std::uint32_t has_storage_format = 0x01;
constexpr std::uint32_t has_stored_size = 0x02;
constexpr std::uint32_t has_flags = 0x04;
constexpr std::uint32_t has_codec = 0x08;
constexpr std::uint32_t has_element_size = 0x10;
constexpr std::uint32_t has_checksum = 0x20;
constexpr std::uint32_t every_field = 0x3F;

constexpr std::uint32_t compressed_flag = 1;
constexpr std::uint32_t shuffled_flag = 2;
constexpr std::uint32_t zstd_codec = 1;
constexpr std::size_t digest_field_bytes = 32;

constexpr std::array checksum_names{"none", "crc32", "sha256"};
constexpr std::string_view dtype_names =
    "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 I16 U16 F16 BF16 I32 U32 F32 I64 U64 F64 F4";

Shape read_shape(Cursor& cursor, const Session& session) {
  const auto rank = cursor.read_le<std::uint32_t>("its rank");
  session.check_limit(Limit::rank, rank, "its rank");
  Shape shape(rank);
  for (std::size_t axis = rank; axis-- > 0;) shape[axis] = cursor.read_le<std::uint64_t>("its shape");
  return shape;
}

Dtype read_dtype(Cursor& cursor, const Session& session) {
  const std::string name = read_text<std::uint32_t>(cursor, "its dtype", session);
  const auto type = standard_dtype(name);
  if (!type || !has_dtype(*type)) throw Error(Errc::unsupported, "MEGA has no dtype " + quote(name));
  return *type;
}

bool read_is_chunked(Cursor& cursor, const Session& session) {
  const std::string format = read_text<std::uint32_t>(cursor, "its storage format", session);
  if (!is_one_of(format, "raw_dense chunked_raw_dense"))
    throw Error(Errc::unsupported, "unknown storage format " + quote(format));
  return format != "raw_dense";
}

void read_description(Entry& entry, Cursor& cursor, const Session& session) {
  const auto fields = cursor.read_le<std::uint32_t>("its list of fields");
  if ((fields & ~every_field) != 0) malformed("it has unknown fields (mask ", fields, ")");
  const auto optional_u32 = [&](std::uint32_t field, std::string_view what) {
    return (fields & field) != 0 ? cursor.read_le<std::uint32_t>(what) : 0;
  };
  entry.shape = read_shape(cursor, session);
  entry.dtype = read_dtype(cursor, session);
  if (element_count(entry.shape) % entry.dtype.block_elements != 0)
    throw Error(Errc::unsupported, concat(entry.dtype.name, shape_text(entry.shape), " ends in the middle of a byte"));

  Piece piece;
  piece.logical_size = byte_size(entry.dtype, entry.shape);
  piece.offset = cursor.read_le<std::uint64_t>("its offset");
  entry.is_chunked = (fields & has_storage_format) != 0 && read_is_chunked(cursor, session);
  piece.stored_size = (fields & has_stored_size) != 0 ? cursor.read_le<std::uint64_t>("its size") : piece.logical_size;
  const std::uint32_t flags = optional_u32(has_flags, "its flags");
  const std::uint32_t codec = optional_u32(has_codec, "its codec");
  entry.element_size = optional_u32(has_element_size, "its shuffle size");
  if ((fields & has_checksum) != 0) piece.read_checksum(cursor.read_le<std::uint32_t>("its checksum"), cursor);
  if (entry.is_chunked) return;
  piece.set_encoding(flags, codec, entry.element_size);
  entry.pieces.push_back(std::move(piece));
}

}  // namespace

const char* name_of(ChecksumKind kind) { return checksum_names.at(std::size_t(kind)); }

ChecksumKind checksum_named(std::string_view name) {
  const auto* const found = std::find(checksum_names.begin(), checksum_names.end(), lower_case(name));
  if (found == checksum_names.end()) malformed("unknown checksum ", quote(name));
  return ChecksumKind(found - checksum_names.begin());
}

std::size_t digest_size(ChecksumKind kind) {
  return kind == ChecksumKind::none ? 0 : kind == ChecksumKind::crc32 ? 4 : digest_field_bytes;
}

void Piece::set_encoding(std::uint32_t flags, std::uint32_t codec, std::uint32_t element_size) {
  if ((flags & ~(compressed_flag | shuffled_flag)) != 0) malformed("unknown flags ", flags);
  if (codec > zstd_codec) throw Error(Errc::unsupported, concat("unknown codec ", codec));
  is_compressed = codec == zstd_codec;
  if (is_compressed != ((flags & compressed_flag) != 0)) malformed("its flags and its codec disagree on compression");
  if (!is_compressed && stored_size != logical_size)
    malformed("it is not compressed, yet stores ", stored_size, " bytes for ", logical_size);
  if ((flags & shuffled_flag) == 0) return;
  if (element_size == 0 || logical_size % element_size != 0)
    malformed("its shuffle size of ", element_size, " does not divide its ", logical_size, " bytes");
  shuffle_width = element_size;
}

void Piece::read_checksum(std::uint32_t kind, Cursor& cursor) {
  if (kind >= checksum_names.size()) malformed("unknown checksum kind ", kind);
  checksum_kind = ChecksumKind{kind};
  const std::string_view field = cursor.read(digest_field_bytes, "its checksum");
  digest = field.substr(0, digest_size(checksum_kind));
  if (field.find_first_not_of('\0', digest.size()) != std::string_view::npos)
    malformed("the bytes after its checksum are not zero");
}

bool has_dtype(const Dtype& type) { return is_one_of(type.name, dtype_names); }

Entry read_entry(Cursor& cursor, const Session& session) {
  Entry entry{read_text<std::uint32_t>(cursor, "a tensor's name", session), {}, {}};
  within_tensor(entry.name, [&] { read_description(entry, cursor, session); });
  return entry;
}

void append_entry(std::string& bytes, const Entry& entry, bool spells_encoding) {
  const Piece& piece = entry.pieces.front();
  const bool is_checksummed = piece.checksum_kind != ChecksumKind::none;
  append_text<std::uint32_t>(bytes, entry.name);
  append_le(bytes, (spells_encoding ? has_stored_size | has_flags | has_codec | has_element_size : 0) |
                       (is_checksummed ? has_checksum : 0));
  append_le(bytes, std::uint32_t(entry.shape.size()));
  for (std::size_t axis = entry.shape.size(); axis-- > 0;) append_le(bytes, entry.shape[axis]);
  append_text<std::uint32_t>(bytes, entry.dtype.name);
  append_le(bytes, piece.offset);
  if (spells_encoding) {
    append_le(bytes, piece.stored_size);
    append_le(bytes, (piece.is_compressed ? compressed_flag : 0) | (piece.shuffle_width != 0 ? shuffled_flag : 0));
    append_le(bytes, piece.is_compressed ? zstd_codec : 0);
    append_le(bytes, piece.shuffle_width);
  }
  if (!is_checksummed) return;
  append_le(bytes, piece.checksum_kind);
  bytes.append(piece.digest).append(digest_field_bytes - piece.digest.size(), '\0');
}

}  // namespace ferry::mega
