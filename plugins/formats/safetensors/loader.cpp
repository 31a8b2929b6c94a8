#include "loader.hpp"

#include "pieces/lone_rank.hpp"
#include "safetensors/sharding.hpp"

namespace ferry::safetensors {

Match Loader::probe(const Input& input) const {
  if (!starts_like_header(input.head)) return Match::no;
  const auto length = load_le<std::uint64_t>(input.head.data());
  if (length < 2) return Match::no;
  if (length <= input.source.size() - length_bytes) return Match::certain;
  return length <= longest_header ? Match::likely : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (input.head.size() >= length_bytes && load_le<std::uint64_t>(input.head.data()) > longest_header &&
      probe(input) == Match::no) {
    throw Error(
        Errc::unknown_format,
        "it is not safetensors, nor in any other known format; its first bytes are " + hex(input.head.substr(0, 8)),
        "the download may be damaged; fetch the file again");
  }
  const Contents contents{input.source, catalog};
  contents.require_complete();
  if (contents.find_metadata(sharding_key) != nullptr && is_rank_shard(input.name, contents.json())) {
    catalog.warn(concat(input.name.empty() ? "it" : quote(input.name),
                        " is one rank's file, so its tensors may be only pieces of the real ones"));
  }
  const Header& header = contents.header();
  if (!input.is_nested && header.metadata.empty()) pieces::warn_if_paddle_rank(input.name, catalog);
  for (const auto& [key, value] : header.metadata) {
    if (!is_sharding_metadata(key)) catalog.set_metadata(key, Value::string(value));
  }
  for (const Entry& entry : header.entries)
    catalog.add_chunk(catalog.add_tensor({entry.name, entry.dtype, header.shape_of(entry)}), contents.chunk_of(entry));
}

}  // namespace ferry::safetensors
