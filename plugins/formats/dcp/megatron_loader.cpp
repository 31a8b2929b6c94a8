#include "megatron_loader.hpp"

#include "assembly.hpp"
#include "ferry/encoding.hpp"
#include "megatron_files.hpp"
#include "megatron_ranks.hpp"
#include "pieces/model_parallel.hpp"
#include "pieces/rank_files.hpp"

namespace ferry::megatron {
namespace {

constexpr std::string_view tracker_file = "latest_checkpointed_iteration.txt";

bool is_torch_dist(const Input& input) { return input.has_entry(backend_file) && input.has_entry(dcp::metadata_name); }

void load_torch_dist(const Input& input, Catalog& catalog) {
  const Source file = catalog.open_file(dcp::metadata_name);
  dcp::Assembly assembly{catalog, "", pieces::Repeats::overlap};
  assembly.add(
      within([] { return "in " + quote(dcp::metadata_name); }, [&] { return dcp::read_metadata(file, catalog); }),
      file);
  if (input.has_entry(common_file) && !assembly.has(common_item)) {
    pieces::RankFile common{std::string{common_file}, catalog};
    assembly.add_listed_value(common_item, std::move(common.state), common.source);
  }
  assembly.finish();
}

void load_latest(Catalog& catalog) {
  constexpr std::uint64_t longest = 64;
  constexpr std::size_t digit_count = 7;
  constexpr std::string_view blanks = " \t\r\n";
  const Source tracker = catalog.open_file(tracker_file);
  std::string text = decode_text(tracker.read(0, std::min(tracker.size(), longest)));
  text.erase(text.find_last_not_of(blanks) + 1).erase(0, text.find_first_not_of(blanks));
  constexpr const char* hint = "name the subfolder of one iteration";
  if (text != "release" && !parse_number<std::uint64_t>(text))
    throw Error(Errc::malformed, concat(quote(tracker_file), " holds ", quote(text), ", which is no iteration"), hint);
  const std::string folder =
      text == "release" ? text
                        : concat("iter_", std::string(digit_count - std::min(digit_count, text.size()), '0'), text);
  catalog.note(concat("reading ", quote(folder), ", which ", quote(tracker_file), " names"));
  try {
    catalog.load_subfolder(folder);
  } catch (const Error& error) {
    if (!error.message().starts_with(concat("the folder ", quote(folder)))) throw;
    throw Error(error.code(), error.message(), hint);
  }
}

}  // namespace

Match Loader::probe(const Input& input) const {
  if (!input.is_folder() || pieces::has_usual_model(input)) return Match::no;
  if (is_torch_dist(input)) return Match::certain;
  if (pieces::has_weights(input)) return Match::no;
  if (has_rank_folders(input)) return Match::certain;
  if (!input.has_entry(tracker_file)) return Match::no;
  // Other trainers write that file too, and an iteration's mp_rank folders lie too deep to be listed.
  const auto is_in_iteration = [](std::string_view path) {
    return path.starts_with("iter_") || path.starts_with("release/");
  };
  return std::any_of(input.entries.begin(), input.entries.end(), is_in_iteration) ? Match::certain : Match::likely;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (is_torch_dist(input)) return load_torch_dist(input, catalog);
  if (has_rank_folders(input)) return join_rank_folders(input, catalog);
  if (input.has_entry(tracker_file)) return load_latest(catalog);
  throw Error(Errc::unknown_format, "it is no folder of Megatron's", "name an iteration's folder, or leave out --from");
}

}  // namespace ferry::megatron
