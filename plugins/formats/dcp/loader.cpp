#include "loader.hpp"

#include "assembly.hpp"
#include "ferry/names.hpp"
#include "pickle/pickle.hpp"
#include "pieces/last_ranks.hpp"
#include "pieces/numbered_name.hpp"
#include "pieces/rank_files.hpp"

namespace ferry::dcp {
namespace {

constexpr std::string_view data_pattern = "__#_#.distcp";
constexpr std::string_view metadata_pattern = "__#.metadata";

bool is_data_file(std::string_view name) { return pieces::numbers_in(name, data_pattern).has_value(); }
bool is_rank_file(std::string_view name) { return is_data_file(name) || pieces::numbers_in(name, metadata_pattern); }

/// Other programs keep a ".metadata" too, so that alone counts only where there is nothing else to open.
bool has_only_metadata(const Input& input) { return input.has_entry(metadata_name) && !pieces::has_weights(input); }

/// The pickle's first global is its class, Metadata.
bool is_metadata(const Input& input) {
  constexpr std::size_t class_bytes = 80;
  const std::string_view start = input.head.substr(0, class_bytes);
  return start.starts_with('\x80') && matches_glob(start, "*torch.distributed*.checkpoint.metadata*Metadata*");
}

void add_file(Assembly& assembly, const std::string& path, bool is_chosen, Catalog& catalog) {
  const Source file = catalog.open_file(path);
  assembly.add(within([&] { return "in " + quote(path); }, [&] { return read_metadata(file, catalog); }), file,
               is_chosen);
}

/// Whether it is a copy, under any name, of the __RANK.metadata of one rank among several.
bool is_one_ranks_metadata(const Metadata& metadata, const Source& file, std::string_view folder, Catalog& catalog) {
  const auto numbers =
      metadata.files.empty() ? std::nullopt : pieces::numbers_in(*metadata.files.begin(), data_pattern);
  if (!numbers) return false;
  const std::uint64_t rank = numbers->front();
  const std::string own = concat(folder, "__", rank, metadata_name);
  return catalog.has_neighbour(own) && catalog.has_neighbour(concat(folder, "__", rank == 0 ? 1 : 0, metadata_name)) &&
         has_same_bytes(file, catalog.open_file(own));
}

/// Without collectives, each rank lists what it holds, replicas included.
void load_by_rank(const Input& input, const std::string& folder, Catalog& catalog) {
  pieces::Ranks ranks{.present = {}, .each_has_a_file = true};
  for (const std::string_view name : pieces::files_in(input, folder)) {
    if (const auto numbers = pieces::numbers_in(name, metadata_pattern)) ranks.add(numbers->front());
    if (const auto numbers = pieces::numbers_in(name, data_pattern))
      ranks.count = std::max(ranks.count, checked_add(numbers->front(), 1));
  }
  if (ranks.present.empty()) {
    throw Error(
        Errc::not_found, concat("the file ", quote(concat(folder, metadata_name)), " is missing"),
        "it is hidden, so a copy of '*' leaves it behind; it is also written last, so the save may have failed");
  }
  const auto file_of = [&folder](std::uint64_t rank) { return concat(folder, "__", rank, metadata_name); };
  Assembly assembly{catalog, folder, pieces::Repeats::replicas};
  const auto chosen = pieces::chosen_rank(catalog);
  if (chosen && !ranks.present.contains(*chosen)) pieces::refuse_chosen_rank(*chosen);
  if (chosen) add_file(assembly, file_of(*chosen), true, catalog);
  for (const std::uint64_t rank : ranks.present) {
    if (rank != chosen) add_file(assembly, file_of(rank), false, catalog);
  }
  assembly.finish();
  pieces::check_absent(ranks, file_of, catalog);
  pieces::require_last_ranks(assembly.cuts(), ranks.present.size(), "", catalog);
}

}  // namespace

Match Loader::probe(const Input& input) const {
  const bool is_ours = input.is_folder() ? pieces::claims_folder(input, is_rank_file) || has_only_metadata(input)
                                         : is_metadata(input) || is_data_file(input.name);
  return is_ours ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder() && (is_data_file(input.name) || (is_rank_file(input.name) && !catalog.is_format_named())))
    throw Error(Errc::invalid_argument, "it is one rank's part of a distributed checkpoint", "name its folder");
  const bool is_here = !input.is_folder() || input.has_entry(metadata_name);
  const std::string folder = is_here ? "" : pieces::choose_folder(pieces::folders_with(input, is_rank_file), catalog);
  const std::string path = concat(folder, metadata_name);
  if (input.is_folder() && !input.has_entry(path)) return load_by_rank(input, folder, catalog);

  const Source file = input.is_folder() ? catalog.open_file(path) : input.source;
  const auto read = [&] { return read_metadata(file, catalog); };
  Metadata metadata = input.is_folder() ? within([&] { return "in " + quote(path); }, read) : read();
  if (!catalog.is_format_named() && is_one_ranks_metadata(metadata, file, folder, catalog)) {
    throw Error(Errc::invalid_argument,
                concat(quote(file.file_name()), " is a copy of one rank's metadata, and lists only that rank's part"),
                "remove it and name the folder, so that every rank's __RANK.metadata is read");
  }
  Assembly assembly{catalog, folder, pieces::Repeats::overlap};
  assembly.add(std::move(metadata), file);
  assembly.finish();
}

void Loader::scan(const Input& input, Catalog& catalog) const {
  if (!is_metadata(input)) return;
  pickle::scan_all(input.source, catalog);
  std::set<std::string, std::less<>> file_names;
  std::vector<std::pair<Place, bool>> places = read_places(input.source, file_names, catalog);
  std::sort(places.begin(), places.end(), [](const auto& one, const auto& other) { return one.first < other.first; });
  // One broken item must not hide what the others hold.
  std::optional<Error> first_failure;
  DataFiles files{catalog, ""};
  for (const auto& [place, is_tensor] : places) {
    try {
      files.scan(place, is_tensor);
    } catch (const Error& error) {
      if (!first_failure) first_failure = error;
    }
  }
  if (first_failure) throw Error{*first_failure};
}

}  // namespace ferry::dcp
