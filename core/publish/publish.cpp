#include "publish/publish.hpp"

#include "ferry/error.hpp"
#include "os/system.hpp"
#include "publish/exchange.hpp"
#include "publish/journal.hpp"
#include "publish/link_switch.hpp"
#include "publish/publish_lock.hpp"

namespace ferry::core {
namespace {

/// Returns false if the destination is in a folder that exists.
bool publish_new_folder(const Passage& passage) {
  if (!passage.owns_folder || os::status(passage.folder)) return false;
  try {
    os::rename_without_replacing(passage.files(), passage.folder);
    return true;
  } catch (const Error& error) {
    // A conversion to a file in it may have made the folder just now.
    if (error.code() == Errc::exists && os::status(passage.folder)) return false;
    throw;
  }
}

/// Takes the first way that the files and the file system allow.
void publish_in_folder(const Passage& passage, const std::vector<std::string>& names,
                       const std::vector<std::string>& replaced, bool sync) {
  // The switch of a killed conversion to another destination may have left links that stand for no file.
  for (const std::string& name : names) {
    if (is_switched_off(passage.folder / name)) os::remove_file(passage.folder / name);
  }
  const bool is_one_file = names.size() == 1 && names[0].find('/') == std::string::npos;
  if (is_one_file && replaced.empty())
    return os::rename_without_replacing(passage.files() / names[0], passage.folder / names[0]);
  if (is_one_file && replaced == names) return os::rename(passage.files() / names[0], passage.folder / names[0]);
  if (!replaced.empty() && exchange_folders(passage, names, replaced)) return;
  if (!switch_by_links(passage, names, replaced, sync)) move_by_journal(passage, names, replaced, sync);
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

void sync_folders(const os::Path& folder, const std::vector<std::string>& names) {
  os::sync(folder);
  for (const std::string& subfolder : subfolders_of(names)) os::sync(folder / subfolder);
}

void put_in_place(const Passage& passage, const std::vector<std::string>& names, const ConfirmReplaced& confirm,
                  bool sync) {
  if (sync) sync_folders(passage.files(), names);
  {
    const PublishLock lock{passage};
    if (!publish_new_folder(passage)) publish_in_folder(passage, names, confirm(), sync);
  }
  if (!sync) return;
  within([] { return "the output is in place, but may not survive a power loss"; },
         [&] {
           sync_folders(passage.folder, names);
           os::sync(passage.home.parent_path());
         });
}

}  // namespace ferry::core
