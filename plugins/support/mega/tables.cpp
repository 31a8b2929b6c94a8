#include "mega/tables.hpp"

#include <set>

#include "mega/keys.hpp"
#include "mega/metadata.hpp"

namespace ferry::mega {
namespace {

struct ChunkRow {
  std::uint32_t tensor, id;
  std::uint64_t logical_offset, logical_size, offset, stored_size;
  std::uint32_t codec, flags, checksum_kind, reserved;
};
constexpr std::uint64_t chunk_row_bytes = sizeof(ChunkRow) + 32;

struct SegmentRow {
  std::uint32_t id, kind, priority, flags, layer_start, layer_end, expert_start, expert_end;
  std::uint64_t offset, size;
  std::uint32_t first_tensor, tensor_count, prefetch_group, device_hint, cache_policy, reserved;
};

struct ExpertRow {
  std::uint32_t tensor, layer, expert, role, segment, prefetch_group, cache_policy, reserved;
};
constexpr std::uint32_t no_segment = UINT32_MAX;

static_assert(chunk_row_bytes == 88 && sizeof(SegmentRow) == 72 && sizeof(ExpertRow) == 32);

std::uint64_t row_count(const Cursor& cursor, const Header& header, std::string_view table, std::uint64_t row_bytes,
                        const Session& session) {
  const auto count = find_number(header.metadata, concat(table, "count"));
  if (!count) return 0;
  if (find_text(header.metadata, concat(table, "format")) != "v1")
    throw Error(Errc::unsupported, concat("metadata ", quote(concat(table, "format")), " is not 'v1'"));
  const std::uint64_t size = checked_mul(*count, row_bytes);
  cursor.source().require(cursor.position(), size, "a table");
  session.check_limit(Limit::header_bytes, cursor.position() + size, "the header's size");
  return *count;
}

template <class Row>
Row read_row(Cursor& cursor, std::string_view what) {
  const auto row = cursor.read_le<Row>(what);
  if (row.reserved != 0) malformed("the reserved field of ", what, " is not 0");
  return row;
}

Piece read_chunk(const ChunkRow& row, const Entry& entry, Cursor& cursor) {
  if (!entry.is_chunked) malformed("it has a chunk, but is not stored in chunks");
  if (row.logical_size == 0 || row.stored_size == 0) malformed("its chunk ", row.id, " is empty");
  Piece piece{row.logical_offset, row.logical_size, row.offset, row.stored_size};
  piece.read_checksum(row.checksum_kind, cursor);
  piece.set_encoding(row.flags, row.codec, entry.element_size);
  return piece;
}

void put_in_order(Entry& entry) {
  std::sort(entry.pieces.begin(), entry.pieces.end(),
            [](const Piece& one, const Piece& other) { return one.logical_offset < other.logical_offset; });
  std::uint64_t covered = 0;
  for (const Piece& piece : entry.pieces) {
    if (piece.logical_offset != covered)
      malformed("its chunks ", piece.logical_offset < covered ? "overlap" : "leave a hole", " at byte ", covered);
    covered = checked_add(covered, piece.logical_size);
  }
  if (const std::uint64_t size = byte_size(entry.dtype, entry.shape); covered != size)
    malformed("its chunks hold ", covered, " bytes, not ", size);
}

}  // namespace

void read_chunk_table(Cursor& cursor, Header& header, const Session& session) {
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen;
  for (auto left = row_count(cursor, header, key::chunk_table, chunk_row_bytes, session); left > 0; --left) {
    const auto row = read_row<ChunkRow>(cursor, "a chunk");
    if (row.tensor >= header.entries.size()) malformed("a chunk belongs to the unknown tensor ", row.tensor);
    Entry& entry = header.entries[row.tensor];
    within_tensor(entry.name, [&] {
      if (!seen.emplace(row.tensor, row.id).second) malformed("its chunk ", row.id, " is repeated");
      entry.pieces.push_back(read_chunk(row, entry, cursor));
    });
  }
  for (Entry& entry : header.entries) {
    if (entry.is_chunked) within_tensor(entry.name, [&] { put_in_order(entry); });
  }
}

HintTables read_hint_tables(Cursor& cursor, const Header& header, const Session& session) {
  HintTables hints;
  std::set<std::uint32_t> segments;
  for (auto left = row_count(cursor, header, key::segment_table, sizeof(SegmentRow), session); left > 0; --left) {
    const auto row = read_row<SegmentRow>(cursor, "a segment");
    if (!segments.insert(row.id).second) malformed("segment ", row.id, " is repeated");
    if (row.layer_end < row.layer_start || row.expert_end < row.expert_start)
      malformed("a range of segment ", row.id, " ends before it starts");
    if (std::uint64_t{row.first_tensor} + row.tensor_count > header.entries.size())
      malformed("segment ", row.id, " names tensors that do not exist");
    hints.payload_reach = std::max(hints.payload_reach, checked_add(row.offset, row.size));
  }

  std::set<std::uint32_t> tensors;
  for (auto left = row_count(cursor, header, key::expert_table, sizeof(ExpertRow), session); left > 0; --left) {
    const auto row = read_row<ExpertRow>(cursor, "an expert");
    if (row.tensor >= header.entries.size() || !tensors.insert(row.tensor).second)
      malformed("the expert table names tensor ", row.tensor, ", which is unknown or repeated");
    if (row.segment != no_segment && !segments.empty() && !segments.contains(row.segment))
      malformed("the expert table names the unknown segment ", row.segment);
  }
  hints.exist = !segments.empty() || !tensors.empty();
  return hints;
}

}  // namespace ferry::mega
