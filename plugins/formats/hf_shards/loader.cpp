#include "loader.hpp"

#include "assembly.hpp"
#include "ferry/names.hpp"
#include "pieces/last_ranks.hpp"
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

/// Which files the folder has. torch writes none for an index in which a rank has nothing to save.
struct ShardFiles {
  pieces::Ranks ranks;
  std::set<std::uint64_t> indexes;
  std::map<std::uint64_t, std::uint64_t> count_by_rank;
  std::uint64_t index_count = 0;

  void add(const ShardName& shard) {
    ranks.add(shard.rank);
    indexes.insert(shard.index);
    ++count_by_rank[shard.rank];
    index_count = std::max(index_count, shard.index_count);
  }
};

/// Empty unless no rank has a file of some index.
std::string describe_absent_index(const ShardFiles& files) {
  std::uint64_t first = 1;
  while (files.indexes.contains(first)) ++first;
  if (first > files.index_count) return {};
  return concat("no rank has a file 'shard-*-model-", five_digits(first), "-of-", five_digits(files.index_count),
                ".safetensors'");
}

/// Empty unless the last rank lacks the file of some index. Fails if a tensor shows that the file is lost.
std::string check_files_of_last_rank(const ShardFiles& files, const pieces::Cuts& cuts) {
  const auto& [rank, file_count] = *files.count_by_rank.rbegin();
  if (file_count >= files.indexes.size()) return {};
  std::string absence = concat("rank ", rank, " has only ", file_count, " of its ", files.indexes.size(), " files");
  // Had the tensor ended before that rank, an empty piece would say so.
  for (const auto& [name, cut] : cuts) {
    if (!cut.may_go_on() || cut.piece_count() != rank) continue;
    throw Error(Errc::not_found, concat(absence, ", and its piece of tensor ", quote(name), " is missing"),
                "copy every rank's files into one folder");
  }
  return absence;
}

}  // namespace

Match Loader::probe(const Input& input) const {
  return input.is_folder() && claims_folder(input) ? Match::certain : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  if (!input.is_folder()) {
    throw Error(Errc::invalid_argument, "ranks' files are joined by their folder", "name that folder");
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
  ShardFiles files;
  pieces::Cuts cuts;
  const bool is_count_given = catalog.option(pieces::ranks_option.name).has_value();
  for (const std::string_view name : pieces::files_in(input, folder)) {
    const auto shard = ShardName::parse(name);
    if (!shard) continue;
    // Where each rank has one file, the count proves it all.
    assembly.add(concat(folder, name), is_count_given && shard->index_count == 1 ? nullptr : &cuts);
    files.add(*shard);
  }
  assembly.finish();

  pieces::Ranks& ranks = files.ranks;
  ranks.count = std::max(ranks.count, assembly.file_count().value_or(0));
  ranks.each_has_a_file = assembly.file_count().has_value();
  const auto file_of = [&](std::uint64_t rank) {
    return folder +
           (files.index_count == 1 ? ShardName{rank}.text() : concat("shard-", five_digits(rank + 1), "-model-*"));
  };
  std::string absence = pieces::check_absent(ranks, file_of, catalog);
  // Our own keys count the files, and torch's merged files list every tensor with its whole shape.
  if (assembly.file_count() || (!merged.empty() && merged.size() >= files.index_count))
    return pieces::check_given_rank_count(ranks.present.size(), catalog);
  if (absence.empty()) absence = check_files_of_last_rank(files, cuts);
  if (absence.empty()) absence = describe_absent_index(files);
  pieces::require_last_ranks(cuts, ranks.present.size(), absence, catalog);
}

}  // namespace ferry::hf_shards
