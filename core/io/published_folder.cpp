#include "io/published_folder.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "io/arena.hpp"
#include "io/journal_file.hpp"
#include "io/staging_site.hpp"
#include "os/links.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

/// What the journals for a folder do to its names.
struct PendingMoves {
  std::map<std::string, os::Path, std::less<>> arriving;  ///< With their places in the staging folder.
  std::set<std::string, std::less<>> leaving;

  bool empty() const { return arriving.empty() && leaving.empty(); }

  /// Takes the steps of a journal for `folder`, if the staging folder has one, as far as they are under `prefix`.
  void add(const os::Path& staging_folder, const os::Path& folder, std::string_view prefix) {
    if (!os::name_exists(journal_in(staging_folder))) return;
    JournalSteps steps;
    try {
      steps = read_journal(staging_folder);
      std::erase_if(steps, [&](const JournalStep& step) { return !step.name.starts_with(prefix); });
      require_same_files(staging_folder, folder, steps);
    } catch (const Error&) {
      // Its conversion may have come to an end just now.
      if (os::name_exists(journal_in(staging_folder))) throw;
      return;
    }
    for (const JournalStep& step : steps) {
      const std::string name = step.name.substr(prefix.size());
      if (step.action == JournalStep::Action::retire) leaving.insert(name);
      if (!step.is_move()) continue;
      const os::Path staged = files_in(staging_folder) / step.name;
      // We stage no links, so this one came with a download, and could lead to a private file.
      if (!os::link_on_way(staging_folder, staged.lexically_relative(staging_folder).native() + '/').empty())
        throw unusable_journal(staging_folder, Errc::denied, "brings a link as " + quote(step.name));
      arriving[name] = staged;
    }
  }
};

class FolderAfterMoves final : public Folder {
 public:
  FolderAfterMoves(std::shared_ptr<const Folder> present, PendingMoves moves)
      : present_(std::move(present)), moves_(std::move(moves)) {}

  const std::string& name() const override { return present_->name(); }

  std::vector<std::string> files(unsigned depth) const override {
    std::set<std::string> found;
    for (std::string& file : present_->files(depth)) {
      if (!moves_.leaving.contains(file)) found.insert(std::move(file));
    }
    for (const auto& [file, staged] : moves_.arriving) {
      if (std::count(file.begin(), file.end(), '/') <= std::ptrdiff_t{depth}) found.insert(file);
    }
    return {found.begin(), found.end()};
  }

  const Source* open(Arena& arena, std::string_view file_name) const override {
    if (const os::Path* staged = staged_place_of(file_name)) return &arena.open_file(*staged);
    const bool is_gone = moves_.leaving.contains(file_name) && !moves_.arriving.contains(file_name);
    return is_gone ? nullptr : present_->open(arena, file_name);
  }

  void require_no_stray_link(std::string_view file_name) const override {
    if (staged_place_of(file_name) == nullptr) present_->require_no_stray_link(file_name);
  }

 private:
  /// Null unless the file still waits in the staging folder.
  const os::Path* staged_place_of(std::string_view file_name) const {
    const auto arriving = moves_.arriving.find(file_name);
    return arriving != moves_.arriving.end() && os::status(arriving->second) ? &arriving->second : nullptr;
  }

  std::shared_ptr<const Folder> present_;
  PendingMoves moves_;
};

PendingMoves moves_into(const os::Path& path) {
  PendingMoves moves;
  std::error_code problem;
  const os::Path folder = std::filesystem::canonical(path / ".", problem);
  if (problem || !os::can_list(folder)) return moves;
  moves.add(staging_beside(folder), folder, "");
  for (const std::string& name : os::list_folder(folder)) {
    if (name.ends_with(staging_suffix)) moves.add(folder / name, folder, "");
  }
  // The folder may be one component of a checkpoint that was written to the folder above.
  const os::Path parent = folder.parent_path();
  for (const os::Path& staging_folder : {staging_beside(parent), parent / staging_suffix})
    moves.add(staging_folder, parent, folder.filename().native() + '/');
  return moves;
}

}  // namespace

std::shared_ptr<const Folder> published_folder(const os::Path& path, std::shared_ptr<const Folder> present) {
  PendingMoves moves = moves_into(path);
  if (moves.empty()) return present;
  return std::make_shared<FolderAfterMoves>(std::move(present), std::move(moves));
}

}  // namespace ferry::core
