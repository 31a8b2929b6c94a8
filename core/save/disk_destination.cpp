// Files in a folder: what they replace, and whether they may.
#include "load/catalog.hpp"
#include "load/open.hpp"
#include "os/system.hpp"
#include "save/destination.hpp"
#include "save/staging.hpp"

namespace ferry::core {
namespace {

class DiskDestination final : public Destination {
 public:
  DiskDestination(const DiskOptions& options, const Checkpoint& source, Session& session)
      : options_(options),
        source_(source),
        session_(session),
        staging_(options.folder, options.file_name),
        folder_existed_(os::status(options.folder).has_value()) {}

  Sink& create(const std::string& name) override {
    require_plain(name);
    if (os::name_exists(staging_.files() / name))
      throw Error(Errc::plugin, "two output files are called " + quote(name));
    const FilePool::Member& file = files_.create(staging_.files() / name, quote(path_of(name).native()));
    names_.push_back(name);
    return sinks_.emplace_back([&file] { return file.open(); });
  }

  void supersede(const std::string& name) override {
    require_plain(name);
    if (os::name_exists(path_of(name))) superseded_.push_back(name);
  }

  void check() override {
    for (const std::string& name : superseded_) replace(name);
    std::for_each(names_.rbegin(), names_.rend(), [this](const std::string& name) { replace(name); });
    const os::Path folder = std::filesystem::absolute(path_of("x")).parent_path();
    for (const std::string& name : superseded_) {
      for (const os::Path& file : files_of_checkpoint(source_.arena().shared_context(), path_of(name))) {
        // A copy of another checkpoint's index names that one's shards, which are not its to take along.
        const bool is_its_own = file.filename().native().starts_with(name.substr(0, name.find('.')));
        if (file.parent_path() == folder && is_its_own) replace(file.filename());
      }
    }
    if (!replaced_.empty() && !options_.force) {
      throw Error(Errc::exists, quote(path_of(replaced_.front()).native()) + " already exists",
                  "choose another destination, or pass --force to replace it");
    }
  }

  os::Path scratch_folder() const override { return staging_.files().parent_path(); }

  void publish(std::uint64_t /*size*/) override {
    for (const FilePool::Member& file : files_.members()) file.close();
    staging_.publish(names_, replaced_, options_.sync);
    if (options_.file_name.empty() && folder_existed_) warn_if_shadowed();
  }

 private:
  os::Path path_of(const std::string& name) const { return options_.folder / name; }

  static void require_plain(const std::string& name) {
    if (stays_inside(name) && name != "." && name.find('/') == std::string::npos) return;
    throw Error(Errc::plugin, quote(name) + " is not a plain file name");
  }

  void replace(const std::string& name) {
    const os::Path path = path_of(name);
    if (!os::name_exists(path) || !is_replaced_.insert(name).second) return;
    replaced_.push_back(name);
    const auto status = os::status(path);
    if (!status) return;
    if (status->kind != os::Status::Kind::file) {
      throw Error(Errc::exists, quote(path.native()) + " exists and is not a regular file",
                  "choose another destination; '-' writes to standard output");
    }
    for (const FilePool::Member& read : source_.arena().files().members()) {
      if (!read.status().same_file(*status)) continue;
      throw Error(Errc::invalid_argument, quote(path.native()) + " is the source, or part of it",
                  "choose another destination");
    }
  }

  void warn_if_shadowed() {
    const std::vector<os::Path> opened = files_of_checkpoint(source_.arena().shared_context(), options_.folder);
    if (opened.empty() || std::find(names_.begin(), names_.end(), opened.front().filename()) != names_.end()) return;
    session_.warn(concat("the folder also holds ", quote(opened.front().filename().native()),
                         ", which loaders will pick instead of the new files; remove it or name the new file"));
  }

  DiskOptions options_;
  const Checkpoint& source_;
  Session& session_;
  Staging staging_;
  bool folder_existed_;
  FilePool files_;
  std::deque<FileSink> sinks_;
  std::vector<std::string> names_;
  std::vector<std::string> superseded_;
  std::vector<std::string> replaced_;
  std::set<std::string> is_replaced_;
};

}  // namespace

std::unique_ptr<Destination> disk_destination(const DiskOptions& options, const Checkpoint& source, Session& session) {
  return std::make_unique<DiskDestination>(options, source, session);
}

}  // namespace ferry::core
