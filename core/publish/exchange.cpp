#include "publish/exchange.hpp"

#include <map>

#include "ferry/error.hpp"
#include "io/staging_site.hpp"
#include "os/links.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

namespace fs = std::filesystem;

// A model folder has tens. One that holds a data set too is not worth a link to each file.
constexpr std::size_t most_mirrored_names = 10'000;

std::uint64_t inode_of(const os::Path& path) { return os::own_status(path).value_or(os::Status{}).inode; }

class FolderExchange {
 public:
  FolderExchange(const Passage& passage, const std::vector<std::string>& names,
                 const std::vector<std::string>& replaced)
      : folder_(passage.folder),
        staged_(passage.files()),
        names_(names),
        replaced_(replaced),
        is_new_(names.begin(), names.end()),
        is_replaced_(replaced.begin(), replaced.end()),
        changed_(subfolders_of(names)) {
    changed_.merge(subfolders_of(replaced));
  }

  bool run() {
    if (!mirror("")) return false;
    for (const os::Path& subfolder : mirrored_) os::sync(staged_ / subfolder);
    if (!os::exchange(staged_, folder_)) return false;
    // The original comes back, since it may be a shell's working folder or mounted in a container.
    if (update_original()) os::exchange(staged_, folder_);
    bring_over("");
    return true;
  }

 private:
  bool mirror(const os::Path& subfolder) {
    const os::Path original = folder_ / subfolder;
    const os::Path copy = staged_ / subfolder;
    std::error_code problem;
    if (!os::can_list(original) || !os::can_write_in(original) || os::is_mount_point(original) ||
        fs::equivalent(original, ".", problem))
      return false;
    os::make_folder(copy);
    // This comes first, so that the links are never within wider reach than the files.
    if (!os::make_alike(original, copy)) return false;
    for (const std::string& entry : os::list_folder(original)) {
      const os::Path name = subfolder / entry;
      if (is_replaced_.contains(name)) continue;
      // Another conversion has locked that folder, and would not hold the lock of a copy.
      if (entry.ends_with(staging_suffix) || ++name_count_ > most_mirrored_names) return false;
      // Through a link to a folder, files change that lie outside this one.
      const bool is_mirrored =
          os::is_real_folder(folder_ / name) ? mirror(name) : !changed_.contains(name) && link(name);
      if (!is_mirrored) return false;
    }
    mirrored_.push_back(subfolder);
    return true;
  }

  bool link(const os::Path& name) {
    if (!os::link(folder_ / name, staged_ / name)) return false;
    linked_[name] = inode_of(staged_ / name);
    return true;
  }

  /// While the copy stands in for it. If this fails, the copy stays.
  bool update_original() const try {
    os::sync(folder_.parent_path());
    for (const std::string& name : replaced_) os::remove_file(staged_ / name);
    for (const std::string& subfolder : subfolders_of(names_)) os::make_folder(staged_ / subfolder);
    for (const std::string& name : names_) {
      if (!os::link(folder_ / name, staged_ / name)) return false;
    }
    os::sync(staged_);
    for (const std::string& subfolder : changed_) os::sync(staged_ / subfolder);
    return true;
  } catch (const Error&) {
    return false;
  }

  /// Takes from the folder that is about to be removed what another program has just put there.
  void bring_over(const os::Path& subfolder) const {
    for (const std::string& entry : os::list_folder(staged_ / subfolder)) {
      const os::Path name = subfolder / entry;
      if (is_replaced_.contains(name) || is_new_.contains(name)) continue;
      if (os::is_real_folder(staged_ / name) && os::is_real_folder(folder_ / name)) {
        bring_over(name);
      } else if (const auto link = linked_.find(name);
                 link == linked_.end() || link->second != inode_of(staged_ / name)) {
        os::rename(staged_ / name, folder_ / name);
      }
    }
  }

  os::Path folder_;
  os::Path staged_;
  const std::vector<std::string>& names_;
  const std::vector<std::string>& replaced_;
  std::set<std::string> is_new_;
  std::set<std::string> is_replaced_;
  std::set<std::string> changed_;  // Subfolders.
  std::vector<os::Path> mirrored_;
  std::map<os::Path, std::uint64_t> linked_;  // With their inodes.
  std::size_t name_count_ = 0;
};

}  // namespace

bool exchange_folders(const Passage& passage, const std::vector<std::string>& names,
                      const std::vector<std::string>& replaced) {
  // The folder of a named file is not the checkpoint's own: it may be a home folder, or /tmp.
  const bool is_staged_beside = passage.owns_folder && passage.home.parent_path() != passage.folder;
  return is_staged_beside && FolderExchange{passage, names, replaced}.run();
}

}  // namespace ferry::core
