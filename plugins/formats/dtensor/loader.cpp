#include "loader.hpp"

#include "assembly.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/lost_files.hpp"
#include "pieces/numbered_name.hpp"
#include "pieces/rank_files.hpp"
#include "rank_name.hpp"
#include "zip/archive.hpp"

namespace ferry::dtensor {
namespace {

// The pickle is a zip's first record, and has some hundred bytes for each plain tensor before a distributed one.
constexpr std::uint64_t longest_probed_pickle = 1 << 20;

bool is_model_file(std::string_view name) {
  return pieces::numbers_in(name, "model_world_size_#_rank_#.pt").has_value();
}

bool names_distributed_class(std::string_view bytes) {
  const std::size_t module = bytes.find("torch.distributed.");
  // A name in a pickle follows its length or a line's end.
  constexpr std::array names{"\nDTensor\n", "\007DTensor", "\nShardedTensor\n", "\015ShardedTensor"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return bytes.find(name, module) != std::string_view::npos; });
}

bool is_rank_file(const Input& file) {
  if (file.is_nested || !zip::first_name(file.head)) return false;
  const auto name = RankName::of(file.name);
  if (!name) return names_distributed_class(file.head);
  return name->world_size ||
         names_distributed_class(file.source.read(0, std::min(file.source.size(), longest_probed_pickle)));
}

RankName choose_model(const Input& input, Catalog& catalog) {
  const std::string folder = pieces::choose_folder(pieces::folders_with(input, is_model_file), catalog);
  std::optional<RankName> chosen;
  for (const std::string_view file : pieces::files_in(input, folder)) {
    if (!is_model_file(file)) continue;
    const auto name = RankName::of(file);
    if (chosen && chosen->world_size != name->world_size) {
      throw Error(Errc::invalid_argument,
                  concat("the folder holds several checkpoints: ", quote(chosen->for_rank(0)), ", ", quote(file)),
                  "name a file of the one that you mean");
    }
    if (!chosen || name->rank > chosen->rank) chosen = name;
  }
  chosen->before.insert(0, folder);
  return *chosen;
}

/// Returns their count. Without a world size in the names, they go on as far as the meshes and the files do.
std::uint64_t load_ranks(RankName name, Catalog& catalog) {
  if (name.world_size && name.rank >= *name.world_size)
    malformed(quote(name.for_rank(name.rank)), " is of no rank in its world");
  // "rank10" does not show whether rank 0 is "rank00".
  if (RankName padded = name; !pieces::has_file(name.for_rank(0), catalog)) {
    padded.least_digits = std::max(name.least_digits, std::to_string(name.rank).size());
    if (pieces::has_file(padded.for_rank(0), catalog)) name = padded;
  }
  Assembly assembly{catalog};
  pieces::LostFiles lost;
  std::uint64_t count = name.world_size.value_or(checked_add(name.rank, 1));
  const auto add_rank = [&](std::uint64_t rank, bool is_chosen) {
    std::optional<RankFile> file;
    if (!lost.attempt(name.for_rank(rank), catalog, [&](const Source& source) { file.emplace(source, catalog); }))
      return;
    if (!name.world_size) count = std::max(count, file->rank_count);
    assembly.add(std::move(*file), rank, is_chosen);
  };
  const auto chosen = pieces::chosen_rank(catalog);
  if (chosen && ((name.world_size && *chosen >= count) || !pieces::has_file(name.for_rank(*chosen), catalog)))
    pieces::refuse_chosen_rank(*chosen);
  if (chosen) {
    count = std::max(count, checked_add(*chosen, 1));
    add_rank(*chosen, true);
  }
  std::uint64_t rank = 0;
  for (; rank < count || (!name.world_size && pieces::has_file(name.for_rank(rank), catalog)); ++rank) {
    if (rank != chosen) add_rank(rank, false);
  }
  assembly.finish();
  lost.report(catalog);
  pieces::check_given_rank_count(rank, catalog);
  return rank;
}

/// Its name leads to no others, so it must hold all of every tensor.
void load_alone(const Source& file, Catalog& catalog) {
  Assembly assembly{catalog};
  assembly.add({file, catalog});
  assembly.finish();
  try {
    catalog.check_coverage();
  } catch (const Error& hole) {
    throw Error(
        Errc::not_found, "it is one rank's file: " + hole.message(),
        "put the ranks' files in one folder, named alike with rank0, rank1 and so on; if this piece is really all "
        "that you want, pass --from torch-zip");
  }
}

}  // namespace

Match Loader::probe(const Input& input) const {
  // A trainer's own files, such as data.pt, lie above the folders of its models.
  const bool is_ours = input.is_folder()
                           ? !pieces::folders_with(input, is_model_file).empty() && !pieces::has_usual_model(input)
                           : is_rank_file(input);
  return is_ours ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (input.is_folder()) return void(load_ranks(choose_model(input, catalog), catalog));
  const auto name = RankName::of(input.name);
  if (!name) return load_alone(input.source, catalog);
  if (const std::uint64_t count = load_ranks(*name, catalog); count > 1)
    catalog.note(concat("it is one of ", count, " ranks' files, which were all read and joined"));
}

}  // namespace ferry::dtensor
