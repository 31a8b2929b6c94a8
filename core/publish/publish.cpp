#include "publish/publish.hpp"

#include "ferry/error.hpp"
#include "os/system.hpp"
#include "publish/exchange.hpp"
#include "publish/journal.hpp"

namespace ferry::core {
namespace {

/// The folder, and those in it that lead to these files.
void sync_folders(const os::Path& folder, const std::vector<std::string>& names) {
  os::sync(folder);
  for (const std::string& subfolder : subfolders_of(names)) os::sync(folder / subfolder);
}

}  // namespace

std::set<std::string> subfolders_of(const std::vector<std::string>& names) {
  std::set<std::string> subfolders;
  for (const std::string& name : names) {
    for (std::size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
      subfolders.insert(name.substr(0, end));
  }
  return subfolders;
}

void put_in_place(const Passage& passage, const std::vector<std::string>& names,
                  const std::vector<std::string>& replaced, bool sync) {
  const os::Path files = passage.files();
  if (sync) sync_folders(files, names);

  const bool is_one_file = names.size() == 1 && names[0].find('/') == std::string::npos;
  if (passage.owns_folder && !os::status(passage.folder)) {
    os::rename_without_replacing(files, passage.folder);
  } else if (is_one_file && replaced.empty()) {
    os::rename_without_replacing(files / names[0], passage.folder / names[0]);
  } else if (is_one_file && replaced == names) {
    os::rename(files / names[0], passage.folder / names[0]);
  } else if (replaced.empty() || !exchange_folders(passage, names, replaced)) {
    move_by_journal(passage, names, replaced, sync);
  }

  if (!sync) return;
  within([] { return "the output is in place, but may not survive a power loss"; },
         [&] {
           sync_folders(passage.folder, names);
           os::sync(passage.home.parent_path());
         });
}

}  // namespace ferry::core
