#include "loader.hpp"

#include "assembly.hpp"
#include "ferry/names.hpp"
#include "pickle/pickle.hpp"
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

void add_file(Assembly& assembly, const std::string& path, Catalog& catalog) {
  const Source file = catalog.open_file(path);
  assembly.add(within([&] { return "in " + quote(path); }, [&] { return read_metadata(file, catalog); }), file);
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
  for (const std::uint64_t rank : ranks.present) add_file(assembly, file_of(rank), catalog);
  assembly.finish();
  pieces::report_absent(ranks, file_of, catalog);
}

}  // namespace

Match Loader::probe(const Input& input) const {
  const bool is_ours = input.is_folder() ? pieces::claims_folder(input, is_rank_file) || has_only_metadata(input)
                                         : is_metadata(input) || is_data_file(input.name);
  return is_ours ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder() && is_rank_file(input.name))
    throw Error(Errc::invalid_argument, "it is one rank's part of a distributed checkpoint", "name its folder");
  const bool is_here = !input.is_folder() || input.has_entry(metadata_name);
  const std::string folder = is_here ? "" : pieces::choose_folder(pieces::folders_with(input, is_rank_file), catalog);
  const std::string path = concat(folder, metadata_name);
  if (input.is_folder() && !input.has_entry(path)) return load_by_rank(input, folder, catalog);

  Assembly assembly{catalog, folder, pieces::Repeats::overlap};
  if (input.is_folder()) {
    add_file(assembly, path, catalog);
  } else {
    assembly.add(read_metadata(input.source, catalog), input.source);
  }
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
