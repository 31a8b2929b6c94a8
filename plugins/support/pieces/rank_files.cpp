#include "pieces/rank_files.hpp"

#include "models/files.hpp"

namespace ferry::pieces {
namespace {

constexpr std::string_view weight_suffixes = "safetensors bin pt pth ckpt gguf mega npz pdparams";
constexpr std::array trainer_state{"optimizer", "scheduler", "scaler", "training_args", "rng_state", "random_states"};

}  // namespace

std::vector<std::string_view> folders_with(const Input& input, IsRankFile is_rank_file) {
  std::vector<std::string_view> folders;
  for (const std::string_view entry : input.entries) {
    const std::string_view folder = entry.substr(0, entry.find('/') + 1);
    if (!is_rank_file(entry.substr(folder.size()))) continue;
    if (folder.empty()) return {folder};
    if (folder.find("optim") == std::string_view::npos && (folders.empty() || folders.back() != folder))
      folders.push_back(folder);
  }
  return folders;
}

std::string choose_folder(const std::vector<std::string_view>& folders, const Session& session) {
  if (folders.empty()) throw Error(Errc::unknown_format, "the folder holds no ranks' files", "leave out --from");
  if (folders.size() > 1) {
    throw Error(Errc::invalid_argument, "the folder holds several checkpoints: " + quote_some(folders, 6),
                "name the one that you mean");
  }
  if (!folders.front().empty()) session.note("reading the ranks' files in " + quote(folders.front()));
  return std::string{folders.front()};
}

std::vector<std::string_view> files_in(const Input& input, std::string_view folder) {
  std::vector<std::string_view> names;
  for (const std::string_view entry : input.entries) {
    if (entry.substr(0, entry.find('/') + 1) == folder) names.push_back(entry.substr(folder.size()));
  }
  return names;
}

bool has_file(const std::string& path, Catalog& catalog) try {
  return bool(catalog.open_file(path));
} catch (const Error& error) {
  if (error.code() != Errc::not_found) throw;
  return false;
}

bool has_usual_model(const Input& input) {
  return std::any_of(input.entries.begin(), input.entries.end(), models::is_model_file);
}

bool has_weights(const Input& input) {
  const std::vector<std::string_view> names = files_in(input, "");
  return std::any_of(names.begin(), names.end(), [](std::string_view name) {
    const auto starts_it = [name](const char* stem) { return name.starts_with(stem); };
    return models::is_index_file(name) || (is_one_of(name.substr(name.rfind('.') + 1), weight_suffixes) &&
                                           std::none_of(trainer_state.begin(), trainer_state.end(), starts_it));
  });
}

bool claims_folder(const Input& input, IsRankFile is_rank_file) {
  const std::vector<std::string_view> folders = folders_with(input, is_rank_file);
  return !folders.empty() && !(folders.front().empty() ? has_usual_model(input) : has_weights(input));
}

std::string check_absent(const Ranks& ranks, const std::function<std::string(std::uint64_t)>& file_of,
                         Catalog& catalog) {
  if (ranks.present.size() >= ranks.count) return {};
  std::uint64_t first = 0;
  while (ranks.present.contains(first)) ++first;
  const std::uint64_t others = ranks.count - ranks.present.size() - 1;
  std::string absence = concat("the file of rank ", first, ", ", quote(file_of(first)), ", is missing",
                               others == 0 ? "" : ", with those of " + count_of(others, "other rank"));
  constexpr std::string_view remedy = "copy every rank's files into one folder";
  try {
    catalog.check_coverage();
  } catch (const Error& error) {
    throw Error(error.code(), error.message(), concat(absence, "; ", remedy));
  }
  if (ranks.each_has_a_file) throw Error(Errc::not_found, absence, std::string{remedy});
  return absence;
}

}  // namespace ferry::pieces
