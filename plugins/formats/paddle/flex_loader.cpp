#include "flex_loader.hpp"

#include "flex_metadata.hpp"
#include "params.hpp"
#include "pickle/pickle.hpp"
#include "pieces/collector.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/lost_files.hpp"
#include "pieces/nesting.hpp"
#include "pieces/numbered_name.hpp"
#include "pieces/rank_files.hpp"

namespace ferry::paddle {
namespace {

using pieces::numbers_in;

bool is_rank_pickle(std::string_view name) { return numbers_in(name, "#_#.distcp").has_value(); }
bool is_flex_file(std::string_view name) { return is_rank_pickle(name) || numbers_in(name, "#.metadata"); }

/// The name of its metadata, which is missing if that save did not finish.
std::string choose_save(const std::vector<std::string_view>& names, const Session& session) {
  std::set<std::uint64_t> ids;
  for (const std::string_view name : names) {
    for (const char* pattern : {"#.metadata", "#_#.distcp", "#_#.safetensors"}) {
      if (const auto numbers = numbers_in(name, pattern)) ids.insert(numbers->back());
    }
  }
  const std::uint64_t id = session.number_option("save-id", *ids.rbegin(), 0, UINT64_MAX);
  const std::string listing = shape_text(Shape{ids.begin(), ids.end()});
  if (!ids.contains(id)) throw Error(Errc::not_found, concat("it has no save ", id, ", only ", listing));
  if (ids.size() > 1 && !session.option("save-id"))
    session.note(concat("reading the last of the saves ", listing, "; -i save-id=ID picks another"));
  return concat(id, ".metadata");
}

/// Paddle stores the types that NumPy lacks as integers.
bool can_hold(const Dtype& stored, const Dtype& type) {
  return stored == type || (type == dtype::bf16 && stored == dtype::u16) ||
         (type.name.starts_with("F8") && (stored == dtype::i8 || stored == dtype::u8));
}

void collect(const FlexTensor& tensor, const FlexPiece& listed, const CheckpointView& file, std::string_view file_name,
             pieces::Collector& collector) {
  const bool is_flattened = !listed.range.empty();
  const Shape shape = is_flattened ? Shape{listed.range[1] - listed.range[0]} : listed.extent;
  const auto index = file.find(tensor.name);
  const auto stored = index ? std::optional{file.tensor(*index)} : std::nullopt;
  if (!stored || !can_hold(stored->dtype, tensor.dtype) || Shape{stored->shape.begin(), stored->shape.end()} != shape) {
    throw Error(Errc::malformed,
                concat("tensor ", quote(tensor.name), ": ", region_text(listed.origin, listed.extent), " should be in ",
                       quote(file_name), " as ", tensor.dtype.name, ' ', shape_text(shape), ", but ",
                       stored ? concat("is ", stored->dtype.name, ' ', shape_text(stored->shape)) : "is not there"),
                "the files may come from different saves; take them all from one");
  }
  const pieces::Piece piece{tensor.name, tensor.dtype, listed.origin, listed.extent};
  for (std::size_t at = 0; at < stored->chunk_count; ++at) {
    const Chunk chunk = file.chunk(*index, at);
    if (!is_flattened) {
      collector.add(piece, chunk);
      continue;
    }
    const std::uint64_t start = listed.range[0] + (chunk.origin.empty() ? 0 : chunk.origin[0]);
    collector.add_range(piece, start, start + (chunk.extent.empty() ? shape[0] : chunk.extent[0]), chunk);
  }
}

/// Some versions of Paddle call safetensors files .distcp too.
ChildCheckpoint open_rank_file(const std::string& name, Catalog& catalog) {
  const Source file = catalog.open_file(name);
  const std::string head = file.read(0, std::min<std::uint64_t>(file.size(), 16));
  return catalog.open_child(file, name, starts_like_a_pickle(head) ? params_format : "safetensors");
}

/// A rank that holds only replicas writes a file too, which the metadata does not list.
std::uint64_t count_ranks(const FlexMetadata& metadata, std::string_view folder, Catalog& catalog) {
  std::uint64_t count = metadata.pieces_by_file.size();
  if (count == 0) return count;
  const std::string& listed = metadata.pieces_by_file.begin()->first;
  const std::size_t rank_end = listed.find('_');
  if (rank_end == std::string::npos || !parse_number<std::uint64_t>(listed.substr(0, rank_end))) return count;
  for (std::uint64_t rank = 0;; ++rank) {
    const std::string name = concat(rank, listed.substr(rank_end));
    if (metadata.pieces_by_file.contains(name)) continue;
    if (!pieces::has_file(concat(folder, name), catalog)) return count;
    ++count;
  }
}

/// Without whole shapes, a rank that took no part in the save leaves no trace.
void require_all_ranks(const FlexMetadata& metadata, std::string_view folder, Catalog& catalog) {
  if (metadata.has_whole_shapes && !catalog.option(pieces::ranks_option.name)) return;
  const std::uint64_t rank_count = count_ranks(metadata, folder, catalog);
  pieces::Cuts cuts;
  for (const auto& entry : metadata.pieces_by_file) {
    for (const FlexPiece& piece : entry.second) {
      const FlexTensor& tensor = metadata.tensors[piece.tensor];
      pieces::add_piece(cuts, {tensor.name, tensor.dtype, piece.origin, piece.extent});
    }
  }
  pieces::require_last_ranks(cuts, rank_count, "", catalog);
}

/// `folder` is empty, or ends in a slash.
void load_save(const Source& source, std::string_view folder, Catalog& catalog) {
  const FlexMetadata metadata = read_flex_metadata(source, catalog);
  pieces::Collector collector{pieces::Repeats::replicas};
  pieces::Nesting nesting{catalog};
  for (const FlexTensor& tensor : metadata.tensors) {
    collector.declare(tensor.name, tensor.dtype, tensor.shape, source);
    nesting.add(tensor.keys, Value::tensor(tensor.name));
  }
  pieces::LostFiles lost;
  for (const auto& entry : metadata.pieces_by_file) {
    const std::string& name = entry.first;
    std::optional<ChildCheckpoint> child;
    if (!lost.attempt([&] { child = open_rank_file(concat(folder, name), catalog); })) continue;
    for (const FlexPiece& piece : entry.second) collect(metadata.tensors[piece.tensor], piece, *child, name, collector);
  }
  collector.move_to(catalog);
  lost.report(catalog);
  require_all_ranks(metadata, folder, catalog);
  catalog.set_tree(nesting.take_tree());
}

}  // namespace

Match FlexLoader::probe(const Input& input) const {
  if (input.is_folder()) return pieces::claims_folder(input, is_flex_file) ? Match::certain : Match::no;
  const bool is_part = starts_like_flex_metadata(input.head) || (is_rank_pickle(input.name) && !input.head.empty());
  return is_part && !input.is_nested ? Match::certain : Match::no;
}

void FlexLoader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder()) {
    if (!is_rank_pickle(input.name)) return load_save(input.source, "", catalog);
    throw Error(Errc::invalid_argument, "it is one rank's file, so its tensors may be only pieces of the real ones",
                "name its folder to join the pieces; if this piece is really all that you want, pass --from pdparams");
  }
  const std::string folder = pieces::choose_folder(pieces::folders_with(input, is_flex_file), catalog);
  const std::string name = folder + choose_save(pieces::files_in(input, folder), catalog);
  const Source source = catalog.open_file(name);
  within([&] { return "by " + quote(name); }, [&] { load_save(source, folder, catalog); });
}

void FlexLoader::scan(const Input& input, Catalog& catalog) const {
  if (!input.is_folder() && starts_like_a_pickle(input.head)) pickle::scan_all(input.source, catalog);
}

}  // namespace ferry::paddle
