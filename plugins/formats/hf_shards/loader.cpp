#include "loader.hpp"

#include "assembly.hpp"
#include "ferry/names.hpp"
#include "pieces/rank_files.hpp"
#include "safetensors/sharding.hpp"

namespace ferry::hf_shards {
namespace {

using safetensors::ShardName;

constexpr std::string_view merged_pattern = "model-*-of-*.safetensors";

bool is_shard(std::string_view name) { return ShardName::parse(name).has_value(); }

std::vector<std::string_view> shard_folders(const Input& input) {
  std::vector<std::string_view> folders = pieces::folders_with(input, is_shard);
  if (std::find(folders.begin(), folders.end(), subfolder) != folders.end()) return {subfolder};
  return folders;
}

/// Those that are named as torch names its merged files.
std::vector<std::string> merged_files(const Input& input) {
  std::vector<std::string> names;
  for (const std::string_view name : pieces::files_in(input, "")) {
    if (matches_glob(name, merged_pattern)) names.emplace_back(name);
  }
  return names;
}

bool claims_folder(const Input& input) {
  const std::vector<std::string_view> folders = shard_folders(input);
  if (folders.empty()) return false;
  if (!folders.front().empty() && folders.front() != subfolder) return !pieces::has_weights(input);
  // torch's merge has an index too, so only the files beside it can show that it is another model's.
  const std::vector<std::string_view> names = pieces::files_in(input, "");
  return !pieces::has_usual_model(input) || std::none_of(names.begin(), names.end(), [](std::string_view name) {
    return name.starts_with("pytorch_model.bin") ||
           (name.ends_with(".safetensors") && !is_shard(name) && !matches_glob(name, merged_pattern));
  });
}

bool claims_file(const Input& input) {
  if (input.is_nested || !safetensors::starts_like_header(input.head)) return false;
  if (!is_shard(input.name)) return safetensors::is_rank_shard(input.name, input.head);
  const std::uint64_t length = std::min({load_le<std::uint64_t>(input.head.data()), safetensors::longest_header,
                                         input.source.size() - safetensors::length_bytes});
  return safetensors::is_rank_shard(input.name, input.source.read(safetensors::length_bytes, length));
}

/// Files of whole tensors that were saved after the ranks' files, or from them.
void load_whole(const std::vector<std::string>& names, Catalog& catalog) {
  const std::string last = concat("-of-", five_digits(names.size()), ".safetensors");
  Assembly assembly{catalog};
  for (const std::string& name : names) {
    if (!name.ends_with(last)) {
      throw Error(Errc::invalid_argument, concat("the folder holds ranks' files, and others such as ", quote(name)),
                  "name the index or the subfolder that you mean");
    }
    assembly.add(name);
  }
  assembly.finish();
}

void warn_of_absent_index(const std::set<std::uint64_t>& indexes, std::uint64_t count, const Session& session) {
  std::uint64_t first = 1;
  while (indexes.contains(first)) ++first;
  if (first > count) return;
  session.warn(concat("no rank has a file 'shard-*-model-", five_digits(first), "-of-", five_digits(count),
                      ".safetensors'; if tensors were saved in those, they are lost"));
}

}  // namespace

Match Loader::probe(const Input& input) const {
  return (input.is_folder() ? claims_folder(input) : claims_file(input)) ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder()) {
    throw Error(Errc::invalid_argument, "it is one rank's file, so its tensors may be only pieces of the real ones",
                "name its folder to join the pieces, or pass --from safetensors to take them as they are");
  }
  // torch merges a 0-d tensor wrongly, so its merged files give only the shapes, which the ranks' files lack.
  Assembly assembly{catalog};
  const std::vector<std::string> merged = merged_files(input);
  for (const std::string& name : merged) {
    if (!assembly.declare_from_merged(name)) return load_whole(merged, catalog);
  }

  const std::string folder = pieces::choose_folder(shard_folders(input), catalog);
  if (!merged.empty()) {
    catalog.note(concat("read the ranks' files, and not ", quote(merged.front()),
                        ", which seems to be torch's merge of them; name it or its index to read that"));
  }
  pieces::Ranks ranks;
  std::set<std::uint64_t> indexes;
  std::uint64_t index_count = 0;
  for (const std::string_view name : pieces::files_in(input, folder)) {
    const auto shard = ShardName::parse(name);
    if (!shard) continue;
    assembly.add(concat(folder, name));
    ranks.add(shard->rank);
    indexes.insert(shard->index);
    index_count = std::max(index_count, shard->index_count);
  }
  assembly.finish();

  ranks.count = std::max(ranks.count, assembly.file_count().value_or(0));
  ranks.each_has_a_file = assembly.file_count().has_value();
  const auto file_of = [&](std::uint64_t rank) {
    return folder + (index_count == 1 ? ShardName{rank}.text() : concat("shard-", five_digits(rank + 1), "-model-*"));
  };
  pieces::report_absent(ranks, file_of, catalog);
  warn_of_absent_index(indexes, index_count, catalog);
}

}  // namespace ferry::hf_shards
