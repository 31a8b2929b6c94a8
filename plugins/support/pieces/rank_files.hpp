// Finding the ranks' files in a folder, and telling of those that are not there.
#pragma once

#include <functional>
#include <set>

#include "ferry/checked.hpp"
#include "ferry/interfaces.hpp"

namespace ferry::pieces {

/// Takes a file's name without its folder.
using IsRankFile = bool (*)(std::string_view);

/// The folder itself, as "", if it has such files. Else the subfolders that do, as "step-9/", but for optimizers'.
std::vector<std::string_view> folders_with(const Input& input, IsRankFile is_rank_file);

/// Fails unless there is exactly one.
std::string choose_folder(const std::vector<std::string_view>& folders, const Session& session);

/// The names, without that folder, of the files in one that `folders_with` gave.
std::vector<std::string_view> files_in(const Input& input, std::string_view folder);

/// By its path in the input folder. Unlike `has_neighbour`, it fails if a server will not say.
bool has_file(const std::string& path, Catalog& catalog);

/// Whether it has a file that transformers would load, which goes before any ranks' files.
bool has_usual_model(const Input& input);
/// Whether it has any file of weights, which goes before its subfolders.
bool has_weights(const Input& input);
/// Whether a folder is to be read as such files, by those two rules.
bool claims_folder(const Input& input, IsRankFile is_rank_file);

struct Ranks {
  std::set<std::uint64_t> present;
  std::uint64_t count = 0;
  bool each_has_a_file = false;

  void add(std::uint64_t rank) {
    present.insert(rank);
    count = std::max(count, checked_add(rank, 1));
  }
};

/// Once all the pieces are in the catalog. If a rank is absent, the hint for a hole names its file. With no hole, that
/// is an error if each rank has a file. Otherwise it returns the words for that absence, or nothing if there is none.
std::string check_absent(const Ranks& ranks, const std::function<std::string(std::uint64_t)>& file_of,
                         Catalog& catalog);

}  // namespace ferry::pieces
