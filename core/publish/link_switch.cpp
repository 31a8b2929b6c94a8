#include "publish/link_switch.hpp"

#include <algorithm>

#include "ferry/error.hpp"
#include "io/staging_site.hpp"
#include "os/access.hpp"
#include "os/links.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr const char* old_side = "old";
constexpr const char* new_side = "new";

/// The names under one side of a switch. No link is followed, since the switch may have come with a download.
struct SwitchSide {
  explicit SwitchSide(const os::Path& side) {
    if (os::is_real_folder(side)) list(side, "");
  }

  std::set<std::string> files;
  std::set<std::string> subfolders;

 private:
  void list(const os::Path& side, const std::string& prefix) {
    for (const std::string& entry : os::list_folder(side / prefix)) {
      const std::string name = prefix + entry;
      const bool is_folder = os::is_real_folder(side / name);
      (is_folder ? subfolders : files).insert(name);
      if (is_folder) list(side, name + '/');
    }
  }
};

/// Leads from the subfolder of the file `name` to the top of the folder.
std::string way_up_from(std::string_view name) {
  std::string way;
  for (const char letter : name) way += letter == '/' ? "../" : "";
  return way;
}

/// Leads from the place of a file under one side of the switch to its place in the destination.
std::string way_back_to(std::string_view name) {
  return concat(way_up_from(name), "../../", name.substr(0, name.rfind('/') + 1));
}

class LinkSwitch {
 public:
  LinkSwitch(const Passage& passage, bool sync)
      : folder_(passage.folder), staged_(passage.files()), switch_(passage.switch_folder), syncs_(sync) {}

  /// Fills the switch folder, and changes nothing else. Returns false if that cannot be done.
  bool prepare(const std::vector<std::string>& names, const std::vector<std::string>& replaced) const {
    if (!os::make_folder(switch_)) throw Error(Errc::exists, quote(switch_.native()) + " is in the way", "remove it");
    try {
      if (fill_sides(names, replaced)) return true;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // File systems without links say so in many ways. A fault of the disk will show in the journal too.
    }
    within([] { return "the old files are untouched, and a working folder is left for the next run to remove"; },
           [&] { os::remove_all(switch_); });
    return false;
  }

  void switch_over(const std::vector<std::string>& names, const std::vector<std::string>& replaced) const {
    sync({});
    const std::set<std::string_view> is_replaced{replaced.begin(), replaced.end()};
    for (const std::string& subfolder : subfolders_of(names)) os::make_folder(folder_ / subfolder);
    for (const std::string& name : names) {
      if (!is_replaced.contains(name)) os::make_symlink(link_for(name), folder_ / name);
    }
    for (const std::string& name : replaced) put_link(link_for(name), folder_ / name);
    sync(names);
    sync(replaced);
    put_link(new_side, switch_ / switch_link);
  }

  /// Makes the current side last. No step changes what readers see, so it can start over after any kill.
  void settle() const {
    const std::string current = os::link_target(switch_ / switch_link);
    if (current == old_side || current == new_side) {
      if (syncs_) os::sync(switch_);
      replace_links(current);
      os::remove_file(switch_ / switch_link);
    } else if (!current.empty()) {
      throw Error(
          Errc::unsupported,
          concat(quote(switch_.native()), ", which an interrupted run left, is of a newer version of TensorFerry"),
          "run the conversion again with that version");
    }
    os::remove_all(switch_);
  }

 private:
  std::string link_for(const std::string& name) const {
    return concat(way_up_from(name), switch_.filename().native(), '/', switch_link, '/', name);
  }

  /// Takes the place of whatever has that name, in one step.
  void put_link(const std::string& target, const os::Path& path) const {
    const os::Path draft = switch_ / "draft";
    if (os::name_exists(draft)) os::remove_file(draft);
    os::make_symlink(target, draft);
    os::rename(draft, path);
  }

  void sync(const std::vector<std::string>& names) const {
    if (syncs_) sync_folders(folder_, names);
  }

  bool fill_sides(const std::vector<std::string>& names, const std::vector<std::string>& replaced) const {
    os::copy_folder_access(folder_, switch_);
    make_subfolders(names, replaced);
    for (const std::string& name : names) {
      if (!os::link(staged_ / name, switch_ / new_side / name)) return false;
    }
    for (const std::string& name : replaced) {
      const std::string target = os::link_target(folder_ / name);
      if (!target.empty()) {
        os::make_symlink(target.starts_with('/') ? target : way_back_to(name) + target, switch_ / old_side / name);
      } else if (!os::link(folder_ / name, switch_ / old_side / name)) {
        return false;
      }
    }
    if (syncs_) {
      sync_folders(switch_ / old_side, replaced);
      sync_folders(switch_ / new_side, names);
    }
    os::make_symlink(old_side, switch_ / switch_link);
    if (syncs_) os::sync(switch_);
    return true;
  }

  /// The old side gets only those that the destination has, which tells what to remove if it stays current.
  void make_subfolders(const std::vector<std::string>& names, const std::vector<std::string>& replaced) const {
    std::set<std::string> subfolders = subfolders_of(names);
    subfolders.merge(subfolders_of(replaced));
    subfolders.insert("");
    for (const std::string& subfolder : subfolders) {
      os::make_folder(switch_ / new_side / subfolder);
      if (!os::name_exists(folder_ / subfolder)) continue;
      os::make_folder(switch_ / old_side / subfolder);
      for (const char* side : {old_side, new_side})
        os::copy_folder_access(folder_ / subfolder, switch_ / side / subfolder);
    }
  }

  void replace_links(const std::string& current) const {
    const SwitchSide shown{switch_ / current};
    const SwitchSide hidden{switch_ / (current == old_side ? new_side : old_side)};
    std::set<std::string> names = shown.files;
    names.insert(hidden.files.begin(), hidden.files.end());
    std::vector<std::string> changed;
    for (const std::string& name : names) {
      // Anything but our link has been settled already, or was put there by the user since.
      if (!os::link_on_way(folder_, name).empty() || os::link_target(folder_ / name) != link_for(name)) continue;
      if (shown.files.contains(name)) {
        bring(switch_ / current / name, name);
      } else {
        os::remove_file(folder_ / name);
      }
      changed.push_back(name);
    }
    sync(changed);
    // Backwards, each subfolder comes before the one that holds it. Only empty ones go.
    std::for_each(hidden.subfolders.rbegin(), hidden.subfolders.rend(), [&](const std::string& subfolder) {
      if (shown.subfolders.contains(subfolder) || !os::link_on_way(folder_, subfolder + '/').empty()) return;
      if (std::error_code ignored; os::is_real_folder(folder_ / subfolder))
        std::filesystem::remove(folder_ / subfolder, ignored);
    });
  }

  void bring(const os::Path& kept, const std::string& name) const {
    const std::string target = os::link_target(kept);
    const std::string way_back = way_back_to(name);
    // An old file that was a relative link gets its own text back.
    if (target.starts_with(way_back)) return put_link(target.substr(way_back.size()), folder_ / name);
    os::rename(kept, folder_ / name);
  }

  os::Path folder_;
  os::Path staged_;
  os::Path switch_;
  bool syncs_;
};

}  // namespace

bool switch_by_links(const Passage& passage, const std::vector<std::string>& names,
                     const std::vector<std::string>& replaced, bool sync) {
  const LinkSwitch links{passage, sync};
  if (!links.prepare(names, replaced)) return false;
  try {
    links.switch_over(names, replaced);
  } catch (Error& error) {
    try {
      links.settle();
    } catch (const Error&) {
      error.add_place("the old files are behind links, which are left for the next run to complete");
    }
    throw;
  }
  within([] { return "the new files are behind links, which are left for the next run to complete"; },
         [&] { links.settle(); });
  return true;
}

void finish_switch(const Passage& passage) {
  if (os::is_real_folder(passage.switch_folder)) LinkSwitch{passage, true}.settle();
}

}  // namespace ferry::core
