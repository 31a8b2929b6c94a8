#include "save/exchange.hpp"

#include "ferry/error.hpp"
#include "io/staging_site.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

namespace fs = std::filesystem;

// A model folder has tens. One that holds a data set too is not worth a link to each file.
constexpr std::size_t most_mirrored_names = 10'000;

bool is_real_folder(const os::Path& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

class FolderExchange {
 public:
  FolderExchange(const Passage& passage, const std::vector<std::string>& names,
                 const std::vector<std::string>& replaced)
      : folder_(passage.folder),
        staged_(passage.files()),
        replaced_(replaced.begin(), replaced.end()),
        changed_(subfolders_of(names)) {
    changed_.merge(subfolders_of(replaced));
  }

  bool run() {
    if (!mirror("")) return false;
    for (const os::Path& subfolder : mirrored_) os::sync(staged_ / subfolder);
    if (!os::exchange(staged_, folder_)) return false;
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
      if (replaced_.contains(name)) continue;
      // Another conversion has locked that folder, and would not hold the lock of a copy.
      if (entry.ends_with(staging_suffix) || ++name_count_ > most_mirrored_names) return false;
      // Through a link to a folder, files change that lie outside this one.
      const bool is_mirrored = is_real_folder(folder_ / name)
                                   ? mirror(name)
                                   : !changed_.contains(name) && os::link(folder_ / name, staged_ / name);
      if (!is_mirrored) return false;
    }
    mirrored_.push_back(subfolder);
    return true;
  }

  /// Takes from the old folder, which is now the staged one, what a program may still be using or has just written.
  void bring_over(const os::Path& subfolder) const {
    for (const std::string& entry : os::list_folder(staged_ / subfolder)) {
      const os::Path name = subfolder / entry;
      if (replaced_.contains(name)) continue;
      const os::Path old = staged_ / name;
      const os::Path now = folder_ / name;
      if (is_real_folder(old) && is_real_folder(now)) {
        // The original takes its copy's place, and then gets what was written into that meanwhile.
        if (!changed_.contains(name)) os::exchange(old, now);
        bring_over(name);
      } else if (!os::name_exists(now) || os::is_newer(old, now)) {
        os::rename(old, now);
      }
    }
  }

  os::Path folder_;
  os::Path staged_;
  std::set<std::string> replaced_;
  std::set<std::string> changed_;  // Subfolders.
  std::vector<os::Path> mirrored_;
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
