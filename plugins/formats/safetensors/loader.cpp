#include "loader.hpp"

#include "pieces/lone_rank.hpp"
#include "pieces/numbered_name.hpp"
#include "safetensors/sharding.hpp"

namespace ferry::safetensors {
namespace {

/// When torch saves from one process, it gives whole tensors offsets too, exactly as it does the first rank's pieces.
/// Only the name and the index that it writes in that case tell the two apart.
std::optional<pieces::RankSign> find_torch_sign(const Input& input, const Contents& contents, Catalog& catalog) {
  const std::string* places = contents.find_metadata(sharding_key);
  if (places == nullptr) return std::nullopt;
  const std::string* rank_count = contents.find_metadata(ranks_key);
  const auto is_whole_save = [&] {
    return pieces::numbers_in(input.name, "model-#-of-#.safetensors") && !has_offset_above_zero(*places) &&
           catalog.has_neighbour("model.safetensors.index.json");
  };
  if (rank_count != nullptr ? *rank_count == "1" : is_whole_save()) return std::nullopt;
  return pieces::RankSign{"torch", concat("its metadata ", quote(sharding_key), " shows"),
                          "to join the pieces, name its folder, with every rank's files under their original names"};
}

/// Paddle writes no metadata into RANK_ID.safetensors, and gives a folder's first save the ID 0.
std::optional<pieces::RankSign> find_paddle_sign(const Input& input, const Contents& contents, Catalog& catalog) {
  const auto numbers = pieces::numbers_in(input.name, "#_#.safetensors");
  if (!numbers || !contents.header().metadata.empty()) return std::nullopt;
  const std::uint64_t save = numbers->back();
  const bool is_ranks = save == 0 || catalog.has_neighbour(concat(save, ".metadata")) ||
                        catalog.has_neighbour(concat(numbers->front() == 0 ? 1 : 0, '_', save, ".safetensors"));
  if (!is_ranks) return std::nullopt;
  return pieces::RankSign{"Paddle", "its name shows", pieces::name_the_folder};
}

}  // namespace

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
  pieces::LoneRankCheck lone_rank{input, "safetensors", catalog};
  lone_rank.judge(find_torch_sign(input, contents, catalog));
  if (lone_rank.is_needed()) lone_rank.judge(find_paddle_sign(input, contents, catalog));
  const Header& header = contents.header();
  for (const auto& [key, value] : header.metadata) {
    if (!is_sharding_metadata(key)) catalog.set_metadata(key, Value::string(value));
  }
  for (const Entry& entry : header.entries)
    catalog.add_chunk(catalog.add_tensor({entry.name, entry.dtype, header.shape_of(entry)}), contents.chunk_of(entry));
}

}  // namespace ferry::safetensors
