#include "publish/journal.hpp"

#include <array>
#include <functional>

#include "ferry/error.hpp"
#include "io/folder.hpp"
#include "io/staging_site.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view journal_heading = "ferry-journal 1";
constexpr std::uint64_t largest_journal = 256 << 20;
constexpr const char* salvage =
    "beside it, 'old-N' are the old files that were taken away, and 'files' has the new ones that are not in place; "
    "keep what you need, then remove that folder and convert again";
constexpr std::string_view no_file = "-";

struct JournalStep {
  enum class Action : char { make_folder = 'd', retire = 'r', move = 'm', move_over = 'o' };

  Action action;
  std::string name;
  /// The identities of the file that leaves that name, and of the one that takes it.
  std::string leaving{no_file};
  std::string arriving{no_file};

  bool is_move() const { return action == Action::move || action == Action::move_over; }
};

using JournalSteps = std::vector<JournalStep>;

/// It stays the same when the file is renamed, and not when it is rewritten or copied.
std::string identity_of(const os::Path& path) {
  const auto status = os::own_status(path);
  return status ? concat(status->inode, ':', status->size, ':', status->modified_ns) : std::string{no_file};
}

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

void write_journal(const os::Path& home, const JournalSteps& steps, bool sync) {
  std::string text = concat(journal_heading, '\0');
  for (const JournalStep& step : steps)
    text += concat(char(step.action), ' ', step.leaving, ' ', step.arriving, ' ', step.name, '\0');
  os::File draft{home / "draft", os::File::Mode::create};
  draft.write(std::as_bytes(std::span{text}));
  if (sync) draft.sync();
  draft.close();
  os::rename(home / "draft", journal_in(home));
}

[[noreturn]] void refuse_journal(const os::Path& home, Errc code, std::string_view cause, const char* remedy) {
  throw Error(code, concat(quote(journal_in(home).native()), ", which an interrupted run left, ", cause), remedy);
}

std::optional<JournalStep> parse_step(std::string_view record) {
  std::array<std::string_view, 3> fields;
  for (std::string_view& field : fields) {
    const std::size_t end = record.find(' ');
    if (end == std::string_view::npos) return std::nullopt;
    field = record.substr(0, end);
    record.remove_prefix(end + 1);
  }
  if (!is_one_of(fields[0], "d r m o") || !stays_inside(record)) return std::nullopt;
  return JournalStep{JournalStep::Action{fields[0][0]}, std::string{record}, std::string{fields[1]},
                     std::string{fields[2]}};
}

JournalSteps read_journal(const os::Path& home) {
  const std::string text = os::File{journal_in(home), os::File::Mode::read}.read_up_to(largest_journal);
  const std::vector<std::string_view> records = split(text, '\0');
  if (!records.empty() && records[0] != journal_heading && records[0].starts_with("ferry-journal ")) {
    refuse_journal(home, Errc::unsupported, "is of a newer version of TensorFerry",
                   "run the conversion again with that version");
  }
  JournalSteps steps;
  for (std::size_t at = 1; at < records.size(); ++at) {
    if (auto step = parse_step(records[at])) steps.push_back(std::move(*step));
  }
  if (std::none_of(steps.begin(), steps.end(), std::mem_fn(&JournalStep::is_move)) || records[0] != journal_heading ||
      !text.ends_with('\0') || steps.size() + 1 != records.size())
    refuse_journal(home, Errc::malformed, "is damaged", salvage);
  return steps;
}

/// Since the kill, someone may have restored a backup or put another model there; or the journal came with a download.
void require_same_files(const Passage& passage, const JournalSteps& steps) {
  std::set<std::pair<std::string_view, std::string_view>> known;
  for (const JournalStep& step : steps) known.insert({{step.name, step.leaving}, {step.name, step.arriving}});
  for (const JournalStep& step : steps) {
    if (step.action == JournalStep::Action::make_folder) continue;
    const std::string placed = identity_of(passage.folder / step.name);
    const std::string staged = identity_of(passage.files() / step.name);
    const std::string& brought = staged == no_file ? placed : staged;
    if ((placed == no_file || known.contains({step.name, placed})) &&
        (!step.is_move() || (brought != no_file && brought == step.arriving)))
      continue;
    refuse_journal(passage.home, Errc::exists, concat("does not fit ", quote(step.name), " as it is now"), salvage);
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
  require_same_files(passage, steps);
  Journal{passage, std::move(steps)}.follow(true);
}

}  // namespace ferry::core
