#include "io/journal_file.hpp"

#include <array>
#include <functional>
#include <set>

#include "io/folder.hpp"
#include "io/staging_site.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view journal_heading = "ferry-journal 1";
constexpr std::uint64_t largest_journal = 256 << 20;

std::string about_journal(const os::Path& staging_folder, std::string_view cause) {
  return concat(quote(journal_in(staging_folder).native()), ", which an interrupted run left, ", cause);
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

}  // namespace

std::string identity_of(const os::Path& path) {
  const auto status = os::own_status(path);
  return status ? concat(status->inode, ':', status->size, ':', status->modified_ns) : std::string{no_file};
}

void write_journal(const os::Path& staging_folder, const JournalSteps& steps, bool sync) {
  std::string text = concat(journal_heading, '\0');
  for (const JournalStep& step : steps)
    text += concat(char(step.action), ' ', step.leaving, ' ', step.arriving, ' ', step.name, '\0');
  os::File draft{staging_folder / "draft", os::File::Mode::create};
  draft.write(std::as_bytes(std::span{text}));
  if (sync) draft.sync();
  draft.close();
  os::rename(staging_folder / "draft", journal_in(staging_folder));
}

JournalSteps read_journal(const os::Path& staging_folder) {
  const std::string text = os::File{journal_in(staging_folder), os::File::Mode::read}.read_up_to(largest_journal);
  const std::vector<std::string_view> records = split(text, '\0');
  if (!records.empty() && records[0] != journal_heading && records[0].starts_with("ferry-journal ")) {
    throw Error(Errc::unsupported, about_journal(staging_folder, "is of a newer version of TensorFerry"),
                "run the conversion again with that version");
  }
  JournalSteps steps;
  for (std::size_t at = 1; at < records.size(); ++at) {
    if (auto step = parse_step(records[at])) steps.push_back(std::move(*step));
  }
  if (std::none_of(steps.begin(), steps.end(), std::mem_fn(&JournalStep::is_move)) || records[0] != journal_heading ||
      !text.ends_with('\0') || steps.size() + 1 != records.size())
    throw unusable_journal(staging_folder, Errc::malformed, "is damaged");
  return steps;
}

void require_same_files(const os::Path& staging_folder, const os::Path& folder, const JournalSteps& steps) {
  std::set<std::pair<std::string_view, std::string_view>> known;
  for (const JournalStep& step : steps) known.insert({{step.name, step.leaving}, {step.name, step.arriving}});
  for (const JournalStep& step : steps) {
    if (step.action == JournalStep::Action::make_folder) continue;
    // In this order, a file that is being moved right now is seen in one place or the other.
    const std::string staged = identity_of(files_in(staging_folder) / step.name);
    const std::string placed = identity_of(folder / step.name);
    const std::string& brought = staged == no_file ? placed : staged;
    if ((placed == no_file || known.contains({step.name, placed})) &&
        (!step.is_move() || (brought != no_file && brought == step.arriving)))
      continue;
    throw unusable_journal(staging_folder, Errc::exists, concat("does not fit ", quote(step.name), " as it is now"));
  }
}

Error unusable_journal(const os::Path& staging_folder, Errc code, std::string_view cause) {
  return {code, about_journal(staging_folder, cause),
          "beside it, 'old-N' are the old files that were taken away, and 'files' has the new ones that are not in "
          "place; keep what you need, then remove that folder and try again"};
}

}  // namespace ferry::core
