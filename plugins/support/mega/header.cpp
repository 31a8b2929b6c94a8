#include "mega/header.hpp"

#include <unordered_map>

#include "mega/keys.hpp"
#include "mega/metadata.hpp"
#include "mega/tables.hpp"

namespace ferry::mega {
namespace {

constexpr std::uint64_t implied_alignment = 32;
constexpr std::uint64_t usual_alignment = 4096;
constexpr std::uint64_t largest_alignment = 1 << 30;

void read_preamble(Cursor& cursor) {
  const std::string_view start = cursor.read(magic.size(), "the header");
  if (start == "MGKV") throw Error(Errc::unsupported, "it is a MEGA key-value cache, not a checkpoint");
  if (start != magic) malformed("it does not start with ", magic);
  if (const auto found = cursor.read_le<std::uint32_t>("the version"); found != version)
    throw Error(Errc::unsupported, concat("it is MEGA version ", found, ", and only version ", version, " is known"));
}

void require_disjoint_and_inside(const std::vector<Entry>& entries, std::uint64_t payload_size) {
  std::vector<std::pair<const Piece*, const Entry*>> pieces;
  for (const Entry& entry : entries) {
    for (const Piece& piece : entry.pieces) {
      if (piece.offset > payload_size || piece.stored_size > payload_size - piece.offset) {
        throw Error(Errc::truncated, concat("truncated: tensor ", quote(entry.name), " needs ", piece.stored_size,
                                            " bytes at offset ", piece.offset, " of a payload of ", payload_size));
      }
      if (piece.stored_size > 0) pieces.emplace_back(&piece, &entry);
    }
  }
  std::sort(pieces.begin(), pieces.end(),
            [](const auto& one, const auto& other) { return one.first->offset < other.first->offset; });
  for (std::size_t at = 1; at < pieces.size(); ++at) {
    const auto& [before, its_entry] = pieces[at - 1];
    if (before->offset + before->stored_size > pieces[at].first->offset)
      malformed("the bytes of tensors ", quote(its_entry->name), " and ", quote(pieces[at].second->name), " overlap");
  }
}

void lay_over(Value& metadata, const Value& overlay) {
  std::unordered_map<std::string, std::size_t> entry_of;
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) entry_of.emplace(metadata.key_at(at).text, at);
  for (std::size_t at = 0; at < overlay.entry_count(); ++at) {
    if (const auto replaced = entry_of.find(overlay.key_at(at).text); replaced != entry_of.end()) {
      metadata.value_at(replaced->second) = overlay.value_at(at);
    } else {
      metadata.append(overlay.key_at(at), overlay.value_at(at));
    }
  }
}

}  // namespace

Header read_header(const Source& file, const Session& session) {
  Cursor cursor{file};
  read_preamble(cursor);
  const auto tensor_count = cursor.read_le<std::uint64_t>("the number of tensors");
  session.check_limit(Limit::tensors, tensor_count, "the number of tensors");

  Header header;
  header.metadata = read_metadata(cursor, cursor.read_le<std::uint64_t>("the number of metadata entries"), session);
  if (const auto format = find_text(header.metadata, key::directory_format); format && *format != "self_describing")
    throw Error(Errc::unsupported, "its tensor directory has the unknown format " + quote(*format));
  for (std::uint64_t at = 0; at < tensor_count; ++at) header.entries.push_back(read_entry(cursor, session));
  read_chunk_table(cursor, header, session);
  const HintTables hints = read_hint_tables(cursor, header, session);
  header.has_hints = hints.exist;

  const std::uint64_t alignment = find_number(header.metadata, key::alignment).value_or(implied_alignment);
  if (alignment == 0) malformed("its alignment is 0");
  cursor.skip(padding_to(cursor.position(), alignment), "the padding before the payload");
  header.payload_start = cursor.position();
  header.footer = read_footer(file, session);
  if (header.footer.base_size < header.payload_start) malformed("its footer overlay starts inside the header");
  require_disjoint_and_inside(header.entries, header.payload_size());
  if (hints.payload_reach > header.payload_size()) malformed("a segment reaches past the end of the payload");
  lay_over(header.metadata, header.footer.metadata);
  return header;
}

std::uint64_t chosen_alignment(const Session& session) {
  return session.number_option("alignment", usual_alignment, 1, largest_alignment);
}

}  // namespace ferry::mega
