#include "folder.hpp"

namespace ferry::index {
namespace {

void refuse_lone_shard(std::string_view name) {
  if (!is_one_shard_of_many(name)) return;
  throw Error(Errc::not_found, concat("the folder holds shards such as ", quote(name), ", but their index is missing"),
              "fetch the *.index.json file into the same folder; for a split GGUF, name its first part");
}

std::string find_only_checkpoint(const Input& folder, const Session& session) {
  std::vector<std::string_view> indexes;
  std::vector<std::string_view> weights;
  std::vector<std::string_view> deeper;
  for (const std::string_view name : folder.entries) {
    if (name.starts_with('.') || is_trainer_state(name) || name.find('.') == std::string_view::npos ||
        !(is_index_name(name) || session.find_format(name)))
      continue;
    (name.find('/') != std::string_view::npos ? deeper : is_index_name(name) ? indexes : weights).push_back(name);
  }
  const auto& found = indexes.empty() ? weights : indexes;
  if (found.empty()) {
    throw Error(Errc::unknown_format,
                "no checkpoint was found in the folder, which holds " + quote_some(folder.entries, 6),
                deeper.empty() ? "name the checkpoint's file or index"
                               : "name one in a subfolder, such as " + quote(deeper.front()));
  }
  if (indexes.empty()) refuse_lone_shard(found.front());
  if (found.size() > 1) {
    throw Error(Errc::invalid_argument, "the folder holds several checkpoints: " + quote_some(found, 6),
                "name the one that you mean");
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

const std::string& sole_entry_point(const std::vector<WeightName>& names, std::size_t at, const Session& session) {
  const WeightName& first = names[at];
  refuse_lone_shard(first.path);
  if (at + 1 == names.size()) return first.path;
  const WeightName& next = names[at + 1];
  if (next.is_rival_of(first) && next.suffix == first.suffix && next.role == WeightName::Role::index) {
    const std::string problem =
        concat("the folder holds both ", quote(first.path), " and ", quote(next.path), ", and one may be stale");
    if (!session.is_verifying())
      throw Error(Errc::invalid_argument, problem, "name the one that you mean, or remove the other");
    session.flaw(problem + "; the first shadows the second in transformers, and other loaders take the index");
  }
  return first.path;
}

}  // namespace ferry::index
