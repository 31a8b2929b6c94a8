// Files in a folder: what they replace, and whether they may.
#include "ferry/names.hpp"
#include "load/open.hpp"
#include "os/system.hpp"
#include "publish/destination.hpp"
#include "publish/staging.hpp"

namespace ferry::core {
namespace {

class DiskDestination final : public Destination {
 public:
  DiskDestination(const DiskOptions& options, const Checkpoint& source, Session& session)
      : options_(options), source_(source), session_(session), staging_(options.staging) {
    if (!staging_ && !options.dry_run)
      staging_ = std::make_shared<Staging>(options.folder, options.file_name, options.resume);
    folder_existed_ = os::status(options.folder).has_value();
  }

  Sink& create(const std::string& name) override {
    require_plain(name);
    if (!is_created_.insert(name).second) throw Error(Errc::plugin, "two output files are called " + quote(name));
    names_.push_back(name);
    return sinks_.emplace_back([this, index = sinks_.size()] { return opened_.at(index)->open(); });
  }

  void supersede(const std::string& name) override {
    require_plain(name);
    supersedes_ = true;
    if (name.find('*') != std::string::npos) return patterns_.push_back(name);
    if (os::name_exists(path_of(name))) superseded_.push_back(name);
  }

  void check(std::uint64_t size, const std::set<std::string>& files_with_tensors) override {
    for (const std::string& name : superseded_) replace(name);
    // A folder's companions may give way to their own edited copies.
    std::for_each(names_.rbegin(), names_.rend(), [&](const std::string& name) {
      replace(name, options_.file_name.empty() && supersedes_ && !files_with_tensors.contains(name));
    });
    for (const std::string& pattern : patterns_) replace_matches(pattern);
    for (const std::string& name : superseded_) replace_shards_of(name);
    if (!replaced_.empty() && !options_.force) {
      throw Error(Errc::exists, quote(path_of(replaced_.front()).native()) + " already exists",
                  "choose another destination, or pass --force to replace it");
    }
    require_room(size);
  }

  void open() override {
    for (const std::string& name : names_) {
      const os::Path path = staging_->make_room_for(name);
      const std::string label = quote(path_of(name).native());
      opened_.push_back((options_.resume || options_.staging) && os::name_exists(path) ? &files_.update(path, label)
                                                                                       : &files_.create(path, label));
    }
  }

  Staging* staging() override { return staging_.get(); }

  os::Path scratch_folder() const override { return staging_->files().parent_path(); }

  void flush() override {
    staging_->flushing([this] {
      for (const FilePool::Member* file : opened_) {
        if (syncs()) file->open()->sync();
        file->close();
      }
    });
  }

  void publish(std::uint64_t /*size*/) override {
    // Where locks do not reach, as between the hosts of a network file system, another run may have staged its own.
    for (const FilePool::Member* file : opened_) {
      if (const auto now = os::status(file->path()); now && now->same_file(file->status())) continue;
      throw Error(Errc::exists, "its unfinished files were removed or replaced, probably by another conversion",
                  "run one conversion to a destination at a time");
    }
    staging_->publish(names_, replaced_, syncs());
    if (options_.file_name.empty() && folder_existed_) warn_if_shadowed();
    if (const std::string index = options_.file_name + ".index.json";
        !options_.file_name.empty() && is_created_.contains(options_.file_name) && os::name_exists(path_of(index)))
      session_.warn(concat("the folder also holds ", quote(index),
                           ", and loaders disagree on which to take; remove it and its shards"));
  }

 private:
  os::Path path_of(const std::string& name) const { return options_.folder / name; }

  /// The new bytes must be on disk before the old ones go, or a power loss could take both.
  bool syncs() const { return options_.sync || !replaced_.empty(); }

  void require_plain(const std::string& name) const {
    const bool is_normal =
        stays_inside(name) && name != "." && !name.ends_with('/') && os::Path{name}.lexically_normal().native() == name;
    if (is_normal && (options_.file_name.empty() || name.find('/') == std::string::npos)) return;
    throw Error(Errc::plugin, quote(name) + " is not a plain file name");
  }

  void require_room(std::uint64_t size) const {
    for (const std::string& name : names_) {
      const auto kept = staging_ && options_.resume ? os::status(staging_->files() / name) : std::nullopt;
      if (kept) size -= std::min(size, kept->size);
    }
    const auto room = os::free_space(options_.folder);
    if (!room || size <= *room) return;
    throw Error(Errc::no_space,
                concat("the disk is too full: the output needs ", size, " bytes, and ", *room, " are free"),
                replaced_.empty() ? "free some space, or choose another disk"
                                  : "free some space; the old files stay until the new ones are complete");
  }

  void replace(const std::string& name, bool may_be_read = false) {
    const os::Path path = path_of(name);
    if (!os::name_exists(path)) return;
    if (is_replaced_.insert(name).second) replaced_.push_back(name);
    const auto status = os::status(path);
    if (!status) return;
    if (status->kind != os::Status::Kind::file) {
      throw Error(Errc::exists, quote(path.native()) + " exists and is not a regular file",
                  "choose another destination; '-' writes to standard output");
    }
    if (may_be_read) return;
    if (read_files_.empty()) read_files_ = source_.arena().files();
    for (const FilePool::Member* read : read_files_) {
      if (!read->status().same_file(*status)) continue;
      throw Error(Errc::invalid_argument, quote(path.native()) + " is the source, or part of it",
                  "choose another destination");
    }
  }

  /// A copy of another checkpoint's index names that one's shards, which are not its to take along.
  void replace_shards_of(const std::string& name) {
    const auto& context = source_.arena().shared_context();
    const os::Path folder = std::filesystem::absolute(path_of("x")).parent_path();
    const std::string stem = name.substr(0, name.find('.'));
    std::set<os::Path> shards;
    for (const os::Path& file : files_of_checkpoint(context, path_of(name))) {
      if (file.parent_path() == folder && file.filename().native().starts_with(stem)) shards.insert(file);
    }
    if (shards.size() > 1 || !shards.contains(folder / name)) {
      for (const std::string& other : os::list_folder(folder)) {
        if (is_replaced_.contains(other) || !matches_glob(other, "*.index*.json")) continue;
        for (const os::Path& file : files_of_checkpoint(context, folder / other)) shards.erase(file);
      }
    }
    for (const os::Path& shard : shards) replace(shard.filename());
  }

  void replace_matches(const os::Path& pattern) {
    const os::Path subfolder = pattern.parent_path();
    const os::Path folder = std::filesystem::absolute(path_of(pattern)).parent_path();
    if (!os::status(folder)) return;
    for (const std::string& name : os::list_folder(folder)) {
      if (matches_glob(name, pattern.filename().native())) replace(subfolder / name);
    }
  }

  void warn_if_shadowed() {
    const std::vector<os::Path> opened = files_of_checkpoint(source_.arena().shared_context(), options_.folder);
    // Configs and indexes are opened before the weights.
    const auto is_new = [&](const std::string& name) { return opened.back().native().ends_with('/' + name); };
    if (opened.empty() || std::any_of(names_.begin(), names_.end(), is_new)) return;
    session_.warn(concat("the folder also holds ", quote(opened.back().filename().native()),
                         ", which loaders will pick instead of the new files; remove it or name the new file"));
  }

  DiskOptions options_;
  const Checkpoint& source_;
  Session& session_;
  std::shared_ptr<Staging> staging_;
  bool folder_existed_ = false;
  bool supersedes_ = false;
  FilePool files_;
  std::vector<const FilePool::Member*> opened_;
  std::vector<const FilePool::Member*> read_files_;
  std::set<std::string> is_created_;
  std::deque<FileSink> sinks_;
  std::vector<std::string> names_;
  std::vector<std::string> superseded_;
  std::vector<std::string> patterns_;
  std::vector<std::string> replaced_;
  std::set<std::string> is_replaced_;
};

}  // namespace

std::unique_ptr<Destination> disk_destination(const DiskOptions& options, const Checkpoint& source, Session& session) {
  return std::make_unique<DiskDestination>(options, source, session);
}

}  // namespace ferry::core
