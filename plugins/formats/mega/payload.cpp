#include "payload.hpp"

#include "mega/keys.hpp"
#include "mega/metadata.hpp"

namespace ferry::mega {
namespace {

/// Chunks are cut by bytes, not by rows or even by elements, so they are no boxes of the tensor.
class JoinedChunks final : public ComputedBytes {
 public:
  explicit JoinedChunks(std::vector<Source> chunks) : chunks_(std::move(chunks)) {
    for (const Source& chunk : chunks_) ends_.push_back(chunk.size() + (ends_.empty() ? 0 : ends_.back()));
  }

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    auto index = std::size_t(std::upper_bound(ends_.begin(), ends_.end(), offset) - ends_.begin());
    for (; !buffer.empty(); ++index) {
      const std::uint64_t left = ends_[index] - offset;
      const std::size_t count = std::min<std::uint64_t>(left, buffer.size());
      chunks_[index].read(chunks_[index].size() - left, buffer.data(), count);
      buffer = buffer.subspan(count);
      offset += count;
    }
  }

 private:
  std::vector<Source> chunks_;
  std::vector<std::uint64_t> ends_;
};

std::optional<std::uint32_t> payload_crc32(const Value& metadata) {
  const Value* value = metadata.find(key::payload_crc32);
  if (value == nullptr) return std::nullopt;
  if (value->is(Value::Kind::integer) || value->is(Value::Kind::unsigned_integer)) return std::uint32_t(value->bits);
  const bool is_hex = lower_case(value->text).starts_with("0x");
  const std::string_view digits = std::string_view{value->text}.substr(is_hex ? 2 : 0);
  if (const auto crc = parse_number<std::uint32_t>(digits, is_hex ? 16 : 10)) return crc;
  malformed("metadata ", quote(key::payload_crc32), " is no CRC-32");
}

Source checked(const Source& source, const Checksum& checksum) { return source.window(0, source.size(), checksum); }

Source open_piece(const Source& payload, const Piece& piece, std::string label, const std::optional<Checksum>& listed) {
  std::optional<Checksum> own;
  if (piece.checksum_kind != ChecksumKind::none)
    own = Checksum{name_of(piece.checksum_kind), piece.digest, std::move(label)};
  // One of TensorPlay's two writers puts a CRC-32 into the directory with its bytes reversed.
  const bool is_repeated = own && listed &&
                           (own->expected == listed->expected ||
                            (piece.checksum_kind == ChecksumKind::crc32 &&
                             std::string(own->expected.rbegin(), own->expected.rend()) == listed->expected));
  Source source = payload.window(piece.offset, piece.stored_size, is_repeated ? std::nullopt : own);
  if (listed) source = checked(source, *listed);
  if (piece.is_compressed) source = source.decoded("zstd", piece.logical_size);
  if (piece.shuffle_width > 1) source = source.decoded("byte-shuffle", piece.logical_size, piece.shuffle_width);
  return source;
}

}  // namespace

Source open_payload(const Source& file, const Header& header) {
  Source payload = file.window(header.payload_start, header.payload_size());
  if (const auto digest = find_text(header.metadata, key::payload_sha256)) {
    if (digest->size() != 2 * digest_size(ChecksumKind::sha256))
      malformed("metadata ", quote(key::payload_sha256), " is no SHA-256 digest");
    payload = checked(payload, {"sha256", from_hex(*digest), "the file's payload"});
  }
  if (const auto crc = payload_crc32(header.metadata))
    payload = checked(payload, Checksum::crc32(*crc, "the file's payload"));
  return payload;
}

Source open_values(const Source& payload, const Entry& entry, const std::optional<Checksum>& listed, Catalog& catalog) {
  if (!entry.is_chunked) return open_piece(payload, entry.pieces.front(), "its data", listed);
  std::vector<Source> chunks;
  chunks.reserve(entry.pieces.size());
  for (const Piece& piece : entry.pieces)
    chunks.push_back(open_piece(payload, piece, concat("its chunk at byte ", piece.logical_offset), {}));
  if (chunks.size() == 1) return chunks.front();
  return catalog.compute(byte_size(entry.dtype, entry.shape), chunks, std::make_unique<JoinedChunks>(chunks));
}

}  // namespace ferry::mega
