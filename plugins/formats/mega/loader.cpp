#include "loader.hpp"

#include "mega/keys.hpp"
#include "mega/metadata.hpp"
#include "payload.hpp"
#include "tensorplay_reader.hpp"

namespace ferry::mega {
namespace {

void load_metadata(const Header& header, Catalog& catalog) {
  bool is_signed = false;
  for (std::size_t at = 0; at < header.metadata.entry_count(); ++at) {
    const std::string& name = header.metadata.key_at(at).text;
    is_signed = is_signed || name.starts_with(key::trust_prefix);
    if (!is_structural(name, header.metadata.value_at(at))) catalog.set_metadata(name, header.metadata.value_at(at));
  }
  if (is_signed) catalog.note("a MEGA signature is checked by 'ferry verify' only, and a conversion drops it");
  if (header.has_hints) catalog.note("MEGA's segment and expert tables are loading hints, which a conversion drops");
}

}  // namespace

Match Loader::probe(const Input& input) const {
  if (!input.head.starts_with(magic) && !input.head.starts_with("MGKV")) return Match::no;
  // Text may start with those letters too, but does not go on with a small binary number.
  return input.head.size() >= 8 && load_le<std::uint32_t>(&input.head[4]) <= UINT8_MAX ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  const Header header = read_header(input.source, catalog);
  load_metadata(header, catalog);
  const Source payload = open_payload(input.source, header);
  const TensorPlayKeys tensorplay{header.metadata, catalog};
  const Nesting nesting = read_nesting(header, catalog);

  std::vector<Source> values(header.entries.size());
  for (const auto& [name, index] : nesting.tensors) {
    const Entry& entry = header.entries[index];
    if (Source& source = values[index]; !source) {
      within_tensor(entry.name, [&] { source = open_values(payload, entry, tensorplay.checksum_of(entry), catalog); });
    }
    const bool is_swapped = tensorplay.is_big_endian() && entry.dtype.block_bytes > 1;
    catalog.add_chunk(catalog.add_tensor({name, entry.dtype, entry.shape, tensorplay.device_of(entry)}),
                      {.source = values[index], .flags = is_swapped ? unsigned{FERRY_CHUNK_BIG_ENDIAN} : 0U});
  }
  catalog.set_tree(nesting.tree);
}

}  // namespace ferry::mega
