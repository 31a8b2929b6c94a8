#include "publish/journal.hpp"

#include <algorithm>

#include "ferry/error.hpp"
#include "io/journal_file.hpp"
#include "io/staging_site.hpp"
#include "os/access.hpp"
#include "os/links.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

// The old entry points go first and the new one comes last, so no reader ever finds old and new shards mixed.
JournalSteps plan_steps(const Passage& passage, const std::vector<std::string>& names,
                        const std::vector<std::string>& replaced) {
  using enum JournalStep::Action;
  const std::set<std::string_view> old{replaced.begin(), replaced.end()};
  // A named index leads to its own shards only, so it can stay until the new one takes its place.
  const bool can_coexist = !passage.owns_folder && std::none_of(names.begin(), names.end() - 1,
                                                                [&](const auto& name) { return old.contains(name); });
  JournalSteps steps;
  const auto retire_old = [&] {
    for (const std::string& name : replaced) {
      if (!can_coexist || name != names.back()) steps.push_back({retire, name, identity_of(passage.folder / name)});
    }
  };
  if (!can_coexist) retire_old();
  for (const std::string& subfolder : subfolders_of(names)) {
    if (!os::name_exists(passage.folder / subfolder)) steps.push_back({make_folder, subfolder});
  }
  for (const std::string& name : names) {
    const bool overwrites = can_coexist && old.contains(name);
    steps.push_back({overwrites ? move_over : move, name,
                     overwrites ? identity_of(passage.folder / name) : std::string{no_file},
                     identity_of(passage.files() / name)});
  }
  if (can_coexist) retire_old();
  return steps;
}

void require_no_links(const Passage& passage, const JournalSteps& steps) {
  for (const JournalStep& step : steps) {
    std::string link = os::link_on_way(passage.folder, step.name);
    if (link.empty()) link = os::link_on_way(passage.home, (passage.files().filename() / step.name).native());
    if (!link.empty())
      throw unusable_journal(passage.home, Errc::exists, "would move files through the link " + quote(link));
  }
}

/// What is done shows in where the files are, so it can go on or back from wherever a run was killed.
class Journal {
 public:
  Journal(const Passage& passage, JournalSteps steps) : passage_(passage), steps_(std::move(steps)) {
    for (const JournalStep& step : steps_) {
      if (step.is_move()) last_move_ = *moved_.insert(step.name).first;
    }
  }

  void follow(bool sync) const {
    try {
      if (sync) os::sync(passage_.home);
      for (std::size_t index = 0; index < steps_.size(); ++index) take(index);
    } catch (Error& error) {
      if (has_arrived(last_move_) || !undo_all()) error.add_place("the move is left for the next run to complete");
      throw;
    }
    os::remove_file(journal_in(passage_.home));
  }

 private:
  bool has_arrived(std::string_view name) const {
    return moved_.contains(name) && !os::status(passage_.files() / name);
  }
  os::Path retired(std::size_t index) const { return passage_.home / concat("old-", index); }

  void take(std::size_t index) const {
    using enum JournalStep::Action;
    const auto& [action, name, leaving, arriving] = steps_[index];
    const os::Path place = passage_.folder / name;
    if (has_arrived(name)) return;
    if (action == make_folder) os::make_folder(place);
    if (action == retire && os::name_exists(place)) os::set_aside(place, retired(index));
    if (action == move) os::rename_without_replacing(passage_.files() / name, place);
    if (action == move_over) os::rename(passage_.files() / name, place);
  }

  void undo(std::size_t index) const {
    using enum JournalStep::Action;
    const auto& [action, name, leaving, arriving] = steps_[index];
    const os::Path place = passage_.folder / name;
    if (std::error_code ignored; action == make_folder) std::filesystem::remove(place, ignored);
    if (action == retire && os::name_exists(retired(index))) os::rename_without_replacing(retired(index), place);
    if (action == move && has_arrived(name) && os::name_exists(place)) os::rename(place, passage_.files() / name);
  }

  bool undo_all() const try {
    for (std::size_t index = steps_.size(); index-- > 0;) undo(index);
    os::remove_file(journal_in(passage_.home));
    return true;
  } catch (const Error&) {
    return false;
  }

  const Passage& passage_;
  JournalSteps steps_;
  std::set<std::string_view> moved_;
  std::string_view last_move_;
};

}  // namespace

void move_by_journal(const Passage& passage, const std::vector<std::string>& names,
                     const std::vector<std::string>& replaced, bool sync) {
  // Old files wait in the staging folder, away from the subfolders that shielded them.
  for (const std::string& subfolder : subfolders_of(replaced))
    os::limit_readers(passage.home, os::readers_of(passage.folder / subfolder));
  JournalSteps steps = plan_steps(passage, names, replaced);
  write_journal(passage.home, steps, sync);
  Journal{passage, std::move(steps)}.follow(sync);
}

void finish_journal(const Passage& passage) {
  if (!os::name_exists(journal_in(passage.home))) return;
  // If the user has removed the folder since, the files that had arrived went with it.
  if (!os::status(passage.folder)) return os::remove_file(journal_in(passage.home));
  JournalSteps steps = read_journal(passage.home);
  const auto has_left = [&](const JournalStep& step) {
    return step.is_move() && !os::name_exists(passage.files() / step.name);
  };
  // The same if they have emptied it.
  if (std::any_of(steps.begin(), steps.end(), has_left) && os::list_folder(passage.folder).empty())
    return os::remove_file(journal_in(passage.home));
  require_same_files(passage.home, passage.folder, steps);
  require_no_links(passage, steps);
  Journal{passage, std::move(steps)}.follow(true);
}

}  // namespace ferry::core
