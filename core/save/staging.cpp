#include "save/staging.hpp"

#include "io/folder.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view staging_suffix = ".ferry-staging";
constexpr std::size_t longest_stem = 200;
// A journal is a list of steps, each a letter and a file name, ended by NUL.
constexpr char remove_step = 'r';
constexpr char move_step = 'm';

os::Path staging_beside(const os::Path& path) {
  return path.parent_path() / concat('.', path.filename().native().substr(0, longest_stem), staging_suffix);
}

void make_subfolders(const os::Path& folder, std::string_view name) {
  for (std::size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/', end + 1))
    os::make_folder(folder / name.substr(0, end));
}

/// The folder, and those in it that lead to these files.
void sync_folders(const os::Path& folder, const std::vector<std::string>& names) {
  std::set<os::Path> all{""};
  for (const std::string& name : names) {
    for (os::Path above = os::Path{name}.parent_path(); !above.empty(); above = above.parent_path()) all.insert(above);
  }
  for (const os::Path& one : all) os::sync(folder / one);
}

/// Files can only be renamed within one file system.
bool can_stage_beside(const os::Path& folder) {
  const auto status = os::status(folder);
  if (!status) return true;
  const os::Path parent = folder.parent_path();
  return parent != folder && os::can_write_in(parent) && !os::is_mount_point(folder);
}

}  // namespace

Staging::Staging(const os::Path& folder, const std::string& file_name, bool resumes)
    : owns_folder_(file_name.empty()), keeps_unpublished_(resumes) {
  std::error_code problem;
  folder_ = fs::weakly_canonical(fs::absolute(folder.empty() ? "." : folder), problem);
  if (problem) os::fail(problem.value(), "find " + quote(folder.native()));
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  if (owns_folder_) {
    home_ = can_stage_beside(folder_) ? staging_beside(folder_) : folder_ / staging_suffix;
  } else {
    home_ = staging_beside(folder_ / file_name);
  }
  try {
    make_parents(home_.parent_path());
    lock_home();
    if (os::name_exists(home_ / "journal")) follow_journal();
    // A run that ends just as it makes the record leaves it empty, and then nothing says whose the files are.
    if (resumes && os::status(record()).value_or(os::Status{}).size > 0 && os::name_exists(files())) return;
    for (const std::string& leftover : os::list_folder(home_)) fs::remove_all(home_ / leftover);
    os::make_folder(files());
  } catch (...) {
    clean_up();
    throw;
  }
}

Staging::~Staging() { clean_up(); }

void Staging::clean_up() noexcept {
  std::error_code ignored;
  // A journal that is still there describes a half-finished move, which the next run completes.
  const bool is_kept = os::name_exists(home_ / "journal") || (keeps_unpublished_ && os::name_exists(record()));
  if (lock_ && !is_kept) fs::remove_all(home_, ignored);
  for (; !made_parents_.empty(); made_parents_.pop_back()) fs::remove(made_parents_.back(), ignored);
}

os::Path Staging::make_room_for(const std::string& name) const {
  make_subfolders(files(), name);
  return files() / name;
}

void Staging::make_parents(const os::Path& folder) {
  if (os::status(folder)) return;
  make_parents(folder.parent_path());
  if (os::make_folder(folder)) made_parents_.push_back(folder);
}

void Staging::lock_home() {
  // Another run may remove the folder between any two of these steps.
  for (;;) {
    os::make_folder(home_);
    const fs::file_status found = fs::symlink_status(home_);
    if (!fs::exists(found)) continue;
    if (!fs::is_directory(found)) throw Error(Errc::exists, quote(home_.native()) + " is in the way", "remove it");
    try {
      os::File folder{home_, os::File::Mode::read};
      if (!folder.try_lock()) {
        throw Error(Errc::exists, "another conversion is writing to it",
                    "wait for that one, or choose another destination");
      }
      const auto named = os::status(home_);
      if (!named || !named->same_file(folder.status())) continue;
      lock_.emplace(std::move(folder));
      return;
    } catch (const Error& error) {
      if (error.code() != Errc::not_found) throw;
    }
  }
}

void Staging::publish(const std::vector<std::string>& names, const std::vector<std::string>& replaced, bool sync) {
  // The new bytes must be on disk before the old ones go, or a power loss could take both.
  sync = sync || !replaced.empty();
  const bool is_one_file = names.size() == 1 && names[0].find('/') == std::string::npos;
  if (sync) {
    for (const std::string& name : names) os::sync(files() / name);
    sync_folders(files(), names);
  }
  os::remove_file(record());

  if (owns_folder_ && !os::status(folder_)) {
    os::rename_without_replacing(files(), folder_);
  } else if (is_one_file && replaced.empty()) {
    os::rename_without_replacing(files() / names[0], folder_ / names[0]);
  } else if (is_one_file && replaced == names) {
    os::rename(files() / names[0], folder_ / names[0]);
  } else if (replaced.empty() || !exchange_folders({replaced.begin(), replaced.end()})) {
    write_journal(names, replaced, sync);
    follow_journal();
  }

  if (sync) {
    sync_folders(folder_, names);
    os::sync(home_.parent_path());
    for (const os::Path& made : made_parents_) os::sync(made.parent_path());
  }
  made_parents_.clear();
}

// Gives the staged folder a link to each file that stays, and swaps the two folders in one step.
bool Staging::exchange_folders(const std::set<std::string>& left_out) {
  std::error_code problem;
  const bool is_working_folder = fs::equivalent(folder_, ".", problem);
  if (!owns_folder_ || home_.parent_path() == folder_ || is_working_folder || !os::same_owner(folder_, files()))
    return false;
  for (const std::string& name : os::list_folder(folder_)) {
    if (left_out.contains(name)) continue;
    fs::create_hard_link(folder_ / name, files() / name, problem);
    if (problem) return false;
  }
  fs::permissions(files(), fs::status(folder_).permissions(), problem);
  os::sync(files());
  if (problem || !os::exchange(files(), folder_)) return false;
  // Whatever appeared in the old folder since it was listed moves over too.
  for (const std::string& name : os::list_folder(files())) {
    if (!left_out.contains(name) && !os::name_exists(folder_ / name)) os::rename(files() / name, folder_ / name);
  }
  return true;
}

// The old entry points go first and the new one comes last, so no reader ever finds old and new shards mixed.
void Staging::write_journal(const std::vector<std::string>& names, const std::vector<std::string>& replaced,
                            bool sync) const {
  std::string steps;
  for (const std::string& name : replaced) steps += concat(remove_step, name, '\0');
  for (const std::string& name : names) steps += concat(move_step, name, '\0');
  os::File draft{home_ / "draft", os::File::Mode::create};
  draft.write(std::as_bytes(std::span{steps}));
  if (sync) draft.sync();
  draft.close();
  os::rename(home_ / "draft", home_ / "journal");
  if (sync) os::sync(home_);
}

// Safe to repeat: a new file that has already arrived is told by its absence from the staged ones.
void Staging::follow_journal() const {
  const os::File journal{home_ / "journal", os::File::Mode::read};
  std::string text(journal.status().size, '\0');
  journal.read_at(0, std::as_writable_bytes(std::span{text}));
  std::vector<std::string_view> steps = split(text, '\0');
  std::erase_if(steps, [](std::string_view step) { return !stays_inside(step.substr(1)); });
  const std::set<std::string_view> all{steps.begin(), steps.end()};
  for (const std::string_view step : steps) {
    const std::string_view name = step.substr(1);
    const bool is_staged = os::name_exists(files() / name);
    if (step.front() == remove_step && (is_staged || !all.contains(concat(move_step, name))))
      os::remove_file(folder_ / name);
    if (step.front() != move_step || !is_staged) continue;
    make_subfolders(folder_, name);
    os::rename(files() / name, folder_ / name);
  }
  os::remove_file(home_ / "journal");
}

}  // namespace ferry::core
