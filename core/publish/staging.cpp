#include "publish/staging.hpp"

#include "ferry/error.hpp"
#include "io/staging_site.hpp"
#include "os/access.hpp"
#include "os/forks.hpp"
#include "os/system.hpp"
#include "publish/journal.hpp"
#include "publish/link_switch.hpp"
#include "publish/publish_lock.hpp"

namespace ferry::core {
namespace {

namespace fs = std::filesystem;

/// Files can only be renamed within one file system.
bool can_stage_beside(const os::Path& folder) {
  const auto status = os::status(folder);
  if (!status) return true;
  const os::Path parent = folder.parent_path();
  return parent != folder && os::can_write_in(parent) && !os::is_mount_point(folder);
}

/// Symbolic or hard. We make none before the record is gone, and resuming would write through one that came with a
/// download, or into the file of a backup.
bool holds_links(const os::Path& folder) {
  return std::any_of(fs::recursive_directory_iterator{folder}, {}, [](const fs::directory_entry& entry) {
    return entry.is_symlink() || (entry.is_regular_file() && entry.hard_link_count() > 1);
  });
}

Passage passage_to(const os::Path& given, const std::string& file_name) {
  std::error_code problem;
  os::Path folder = fs::weakly_canonical(fs::absolute(given.empty() ? "." : given), problem);
  if (problem) os::fail(problem.value(), "find " + quote(given.native()));
  if (!folder.has_filename()) folder = folder.parent_path();
  if (!file_name.empty()) return {staging_beside(folder / file_name), switch_beside(folder / file_name), folder, false};
  // Staging beside it would succeed, and the refusal come only after all the work.
  if (os::status(folder) && !os::can_write_in(folder)) os::fail(errno, "write in " + quote(given.native()));
  return {can_stage_beside(folder) ? staging_beside(folder) : folder / staging_suffix, folder / switch_suffix, folder,
          true};
}

}  // namespace

Staging::Staging(const os::Path& folder, const std::string& file_name, bool resumes)
    : passage_(passage_to(folder, file_name)), keeps_unpublished_(resumes) {
  try {
    make_parents(passage_.home.parent_path());
    lock_home();
    finish_earlier_move();
    if (!resumes || !can_resume()) start_afresh();
    os::set_mode(passage_.home, os::mode_within(files(), os::Readers::only_the_owner()));
  } catch (...) {
    clean_up();
    throw;
  }
}

Staging::~Staging() { clean_up(); }

void Staging::clean_up() noexcept {
  if (!process_.is_current()) return;
  std::error_code ignored;
  // A journal that is still there describes a half-finished move, which the next run completes.
  const bool is_kept = os::name_exists(journal_in(passage_.home)) || (keeps_unpublished_ && os::name_exists(record()));
  if (lock_ && !is_kept) fs::remove_all(passage_.home, ignored);
  if (lock_) lock_->unlock();
  for (; !made_parents_.empty(); made_parents_.pop_back()) fs::remove(made_parents_.back(), ignored);
}

os::Path Staging::make_room_for(const std::string& name) const {
  for (const std::string& subfolder : subfolders_of({name})) os::make_folder(files() / subfolder);
  return files() / name;
}

void Staging::admit_readers(const std::vector<std::string>& names) const {
  for (const std::string& subfolder : subfolders_of(names))
    os::limit_readers(files() / subfolder, os::readers_of(passage_.folder / subfolder));
  // A staging folder beside the destination is not shielded by it.
  os::set_mode(passage_.home, os::mode_within(files(), os::readers_of(passage_.folder)));
}

void Staging::finish_earlier_move() const {
  if (!os::name_exists(journal_in(passage_.home)) && !os::name_exists(passage_.switch_folder)) return;
  const PublishLock lock{passage_};
  finish_journal(passage_);
  finish_switch(passage_);
}

bool Staging::can_resume() const {
  // A run that ends just as it makes the record leaves it empty, and then nothing says whose the files are.
  return os::status(record()).value_or(os::Status{}).size > 0 && os::name_exists(files()) &&
         !holds_links(passage_.home);
}

void Staging::start_afresh() const {
  // The record goes first, so that it never vouches for files that are gone.
  os::remove_file(record());
  for (const std::string& leftover : os::list_folder(passage_.home)) os::remove_all(passage_.home / leftover);
  os::make_folder(files());
}

void Staging::make_parents(const os::Path& folder) {
  if (os::status(folder)) return;
  make_parents(folder.parent_path());
  if (os::make_folder(folder)) made_parents_.push_back(folder);
}

void Staging::lock_home() {
  const os::Path& home = passage_.home;
  // Another run may remove the folder between any two of these steps.
  for (;;) {
    os::make_folder(home);
    const fs::file_status found = fs::symlink_status(home);
    if (!fs::exists(found)) continue;
    if (!fs::is_directory(found)) throw Error(Errc::exists, quote(home.native()) + " is in the way", "remove it");
    try {
      os::File folder{home, os::File::Mode::read};
      if (!folder.try_lock()) {
        throw Error(Errc::exists, "another conversion is writing to it",
                    "wait for that one, or choose another destination");
      }
      const auto named = os::status(home);
      if (!named || !named->same_file(folder.status())) continue;
      lock_.emplace(std::move(folder));
      return;
    } catch (const Error& error) {
      if (error.code() != Errc::not_found) throw;
    }
  }
}

void Staging::flushing(const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(record(), ignored);
    throw;
  }
}

void Staging::publish(const std::vector<std::string>& names, const ConfirmReplaced& confirm, bool sync) {
  os::require_home(process_, "the save");
  os::remove_file(record());
  put_in_place(passage_, names, confirm, sync);
  for (const os::Path& made : std::exchange(made_parents_, {})) {
    if (sync) os::sync(made.parent_path());
  }
}

}  // namespace ferry::core
