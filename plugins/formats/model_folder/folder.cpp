#include "folder.hpp"

#include <set>

#include "pieces/lone_rank.hpp"
#include "weights.hpp"

namespace ferry::index {
namespace {

using Paths = std::vector<std::string_view>;

[[noreturn]] void refuse_shard_sets(const Paths& firsts) {
  throw Error(Errc::invalid_argument,
              "the folder holds several checkpoints, and shards without an index among them: " + quote_some(firsts, 6),
              "move the files of the one that you mean into a folder of their own");
}

/// Leaves one path for each set of shards. Of sets that differ only in their format, loaders have a preference.
void keep_first_shards(Paths& paths, const Session& session) {
  std::set<std::string> sets;
  std::erase_if(paths, [&](std::string_view path) { return !sets.insert(shard_set_of(path)).second; });
  const std::vector<WeightName> names = weight_names(paths, session);
  const auto is_less_preferred = [&](const WeightName& name) {
    return name.role == WeightName::Role::shard && name.is_rival_of(names.front()) &&
           name.preference > names.front().preference;
  };
  if (names.size() > 1 && names.size() == paths.size() &&
      std::all_of(names.begin() + 1, names.end(), is_less_preferred))
    std::erase_if(paths, [&](std::string_view path) { return path != names.front().path; });
}

/// The error that naming this path would end in, if it is one rank's file.
std::optional<Error> refusal_as_rank(std::string_view path, const Input& folder, Catalog& catalog) {
  const auto exists = [&folder](const std::string& other) { return folder.has_entry(other); };
  if (const auto sign = pieces::find_sign_in_path(path, exists)) {
    return Error(Errc::unsupported,
                 concat("the folder holds the ranks' files of a ", sign->maker, " checkpoint, such as ", quote(path),
                        ", each with only pieces of the model"),
                 std::string{sign->remedy});
  }
  try {
    if (!is_index_name(path)) catalog.open_child(catalog.open_file(path), path);
  } catch (const Error& error) {
    // This is the code of a refusal for the content. Damage is for the user to see on naming the file.
    if (error.code() == Errc::invalid_argument || error.code() == Errc::cancelled) return error;
  }
  return std::nullopt;
}

/// A path that a hint can offer. Fails if there are only ranks' files.
std::string_view find_whole_checkpoint(const Paths& paths, const Input& folder, Catalog& catalog) {
  auto refusal = refusal_as_rank(paths.front(), folder, catalog);
  if (!refusal) return paths.front();
  // Ranks' files sort next to each other, so any other file is likely to be the last.
  if (!refusal_as_rank(paths.back(), folder, catalog)) return paths.back();
  throw Error{*refusal};
}

std::string hint_for_no_checkpoint(const Paths& deeper, const Input& folder, Catalog& catalog) {
  if (!deeper.empty()) {
    const std::string_view whole = find_whole_checkpoint(deeper, folder, catalog);
    return is_one_shard_of_many(file_of(whole)) ? "name a subfolder, such as " + quote(folder_of(whole))
                                                : "name one in a subfolder, such as " + quote(whole);
  }
  return "name the checkpoint's file or index";
}

/// mlx-lm writes an index even for one file.
bool lists_only(const WeightName& index, std::string_view file_name, Catalog& catalog) try {
  const Value listing = config::read_json(catalog.open_file(index.path), catalog);
  const Value& weight_map = listing.require("weight_map", Value::Kind::dict);
  for (std::size_t at = 0; at < weight_map.entry_count(); ++at) {
    if (weight_map.value_at(at).text != file_name) return false;
  }
  return true;
} catch (const Error& error) {
  if (error.code() == Errc::io || error.code() == Errc::cancelled) throw;
  return false;
}

std::string find_only_checkpoint(const Input& folder, Catalog& catalog) {
  Paths indexes;
  Paths weights;
  Paths deeper;
  for (const std::string_view name : folder.entries) {
    if (name.starts_with('.') || is_trainer_state(name) || name.find('.') == std::string_view::npos ||
        !(is_index_name(name) || catalog.find_format(name)))
      continue;
    (name.find('/') != std::string_view::npos ? deeper : is_index_name(name) ? indexes : weights).push_back(name);
  }
  keep_first_shards(weights, catalog);
  const Paths& found = indexes.empty() ? weights : indexes;
  if (found.empty()) {
    throw Error(Errc::unknown_format,
                "no checkpoint was found in the folder, which holds " + quote_some(folder.entries, 6),
                hint_for_no_checkpoint(deeper, folder, catalog));
  }
  if (found.size() > 1) {
    if (indexes.empty() && std::any_of(found.begin(), found.end(), is_one_shard_of_many)) refuse_shard_sets(found);
    throw Error(Errc::invalid_argument, "the folder holds several checkpoints: " + quote_some(found, 6),
                "name the one that you mean, such as " + quote(find_whole_checkpoint(found, folder, catalog)));
  }
  return std::string{found.front()};
}

}  // namespace

std::optional<std::string> find_snapshot(const Input& folder, Catalog& catalog) {
  if (!folder.has_entry("refs/main") || folder.has_entry(config_name)) return std::nullopt;
  const Source reference = catalog.open_file("refs/main");
  const std::string commit = decode_text(reference.read(0, std::min<std::uint64_t>(reference.size(), 128)));
  return "snapshots/" + commit.substr(0, commit.find_first_of(" \r\n"));
}

std::optional<config::Config> read_config(const Input& folder, std::string_view subfolder, Catalog& catalog) {
  const std::string name = concat(subfolder, config_name);
  try {
    if (folder.has_entry(name)) return config::Config{catalog.open_file(name), catalog};
  } catch (const Error& error) {
    if (error.code() == Errc::io || error.code() == Errc::cancelled) throw;
    if (catalog.is_verifying()) catalog.flaw(concat("cannot read ", quote(name), ": ", error.message()));
  }
  return std::nullopt;
}

std::string find_entry_point(const Input& folder, const std::optional<config::Config>& settings, Catalog& catalog) {
  if (const Value* named = settings ? settings->find({named_weights_key}) : nullptr;
      named != nullptr && named->is(Value::Kind::string)) {
    if (folder.has_entry(named->text)) return named->text;
    catalog.flaw(
        concat(quote(config_name), " names ", quote(named->text), " as its 'transformers_weights', which is missing"));
  }
  std::vector<WeightName> usual = weight_names(folder.entries, catalog);
  std::erase_if(usual, [](const WeightName& name) {
    return !name.folder.empty() || name.preference == WeightName::unknown_to_loaders ||
           name.role == WeightName::Role::shard;
  });
  // Of several variants and no plain weights, none is the obvious one.
  const bool is_clear =
      !usual.empty() && (usual.front().variant.empty() || usual.front().variant == usual.back().variant);
  return is_clear ? sole_entry_point(usual, 0, catalog) : find_only_checkpoint(folder, catalog);
}

const std::string& sole_entry_point(const std::vector<WeightName>& names, std::size_t at, Catalog& catalog) {
  const WeightName& first = names[at];
  if (first.role == WeightName::Role::shard) {
    for (const WeightName& other : names) {
      if (other.is_rival_of(first) && other.suffix == first.suffix &&
          shard_set_of(other.path) != shard_set_of(first.path))
        refuse_shard_sets({first.path, other.path});
    }
  }
  if (at + 1 == names.size()) return first.path;
  const WeightName& next = names[at + 1];
  if (next.is_rival_of(first) && next.suffix == first.suffix && next.role == WeightName::Role::index &&
      !lists_only(next, file_of(first.path), catalog)) {
    const std::string problem =
        concat("the folder holds both ", quote(first.path), " and ", quote(next.path), ", and one may be stale");
    if (!catalog.is_verifying())
      throw Error(Errc::invalid_argument, problem, "name the one that you mean, or remove the other");
    catalog.flaw(problem + "; the first shadows the second in transformers, and other loaders take the index");
  }
  return first.path;
}

}  // namespace ferry::index
