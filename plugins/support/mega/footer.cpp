#include "mega/footer.hpp"

#include "mega/keys.hpp"
#include "mega/metadata.hpp"

namespace ferry::mega {
namespace {

Value read_block(const Source& block, const Session& session) {
  Cursor cursor{block};
  if (cursor.read(footer_magic.size(), "the block") != footer_magic) malformed("its block does not start with MGTF");
  Value metadata = read_metadata(cursor, cursor.read_le<std::uint64_t>("the number of entries"), session);
  if (cursor.remaining() != 0) malformed(cursor.remaining(), " bytes follow its last entry");
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    if (const std::string& name = metadata.key_at(at).text; shapes_header(name))
      malformed("it holds ", quote(name), ", which only the header may");
  }
  return metadata;
}

}  // namespace

Footer read_footer(const Source& file, const Session& session) {
  if (file.size() < trailer_bytes) return {0, file.size()};
  const std::uint64_t trailer_start = file.size() - trailer_bytes;
  Cursor trailer{file, trailer_start};
  if (trailer.read(footer_magic.size(), "the trailer") != footer_magic) return {0, file.size()};

  return within([] { return "in the footer overlay"; },
                [&] {
                  const auto generation = trailer.read_le<std::uint64_t>("the generation");
                  const auto offset = trailer.read_le<std::uint64_t>("the block's offset");
                  const auto size = trailer.read_le<std::uint64_t>("the block's size");
                  const auto base_size = trailer.read_le<std::uint64_t>("the base size");
                  const std::string digest{trailer.read(trailer.remaining(), "the block's hash")};
                  if (generation == 0 || size == 0 || base_size == 0) malformed("its generation or a size is 0");
                  if (offset < base_size || checked_add(offset, size) > trailer_start)
                    malformed("its block does not lie between the payload and the trailer");
                  session.check_limit(Limit::header_bytes, size, "the overlay's size");
                  const Source block = file.window(offset, size, Checksum{"sha256", digest, "its block"});
                  block.verify();
                  return Footer{generation, base_size, read_block(block, session)};
                });
}

std::string footer_block(const Value& metadata) {
  std::string block{footer_magic};
  append_le<std::uint64_t>(block, metadata.entry_count());
  append_metadata(block, metadata);
  return block;
}

std::string footer_trailer(const Footer& footer, std::uint64_t block_offset, std::uint64_t block_size,
                           std::string_view block_sha256) {
  std::string trailer{footer_magic};
  for (const std::uint64_t field : {footer.generation, block_offset, block_size, footer.base_size})
    append_le(trailer, field);
  return trailer += block_sha256;
}

}  // namespace ferry::mega
