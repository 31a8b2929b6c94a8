#include "io/file_pool.hpp"

#include "ferry/error.hpp"
#include "os/system.hpp"

namespace ferry::core {

std::shared_ptr<os::File> FilePool::Member::open() const {
  const std::lock_guard lock{pool_->mutex_.get()};
  if (!file_) {
    os::File file{path_, writable_ ? os::File::Mode::update : os::File::Mode::read, label_};
    if (!file.status().same_file(status_)) fail_as_changed(quote(path_.native()));
    pool_->keep_open(*this, std::move(file));
  }
  return file_;
}

void FilePool::Member::require_unchanged() const { watch_->require_unchanged(*open()); }

void FilePool::Member::close() const {
  const std::lock_guard lock{pool_->mutex_.get()};
  if (const auto file = std::move(file_); file.use_count() == 1) file->close();
}

const FilePool::Member& FilePool::open(const os::Path& path) { return add(path, os::File::Mode::read, {}); }

const FilePool::Member& FilePool::create(const os::Path& path, const std::string& label) {
  return add(path, os::File::Mode::create, label);
}

const FilePool::Member& FilePool::update(const os::Path& path, const std::string& label) {
  return add(path, os::File::Mode::update, label);
}

std::vector<const FilePool::Member*> FilePool::members() const {
  const std::lock_guard lock{mutex_.get()};
  std::vector<const Member*> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(&member);
  return all;
}

// A program may hold many checkpoints open at once, and has files of its own.
std::size_t FilePool::allowance() { return std::clamp<std::uint64_t>(os::most_open_files() / 16, 32, 4096); }

const FilePool::Member& FilePool::add(const os::Path& path, os::File::Mode mode, const std::string& label) {
  os::File file{path, mode, label};
  const os::Status status = file.status();
  if (status.kind != os::Status::Kind::file) throw Error(Errc::io, quote(path.native()) + " is not a regular file");
  const os::Path absolute = std::filesystem::absolute(path);
  const bool is_writable = mode != os::File::Mode::read;
  auto watch = is_writable ? nullptr : std::make_shared<ChangeWatch>(file, status, quote(absolute.native()));
  const std::lock_guard lock{mutex_.get()};
  Member& member = members_.emplace_back();
  member.pool_ = this;
  member.path_ = absolute;
  member.label_ = label;
  member.writable_ = is_writable;
  member.watch_ = std::move(watch);
  member.status_ = status;
  keep_open(member, std::move(file));
  return member;
}

void FilePool::keep_open(const Member& member, os::File file) {
  if (oldest_first_.size() == most_open_) {
    const Member& oldest = *oldest_first_.front();
    oldest_first_.pop_front();
    if (const auto closing = std::move(oldest.file_); oldest.writable_ && closing.use_count() == 1) closing->close();
  }
  member.file_ = std::make_shared<os::File>(std::move(file));
  oldest_first_.push_back(&member);
}

}  // namespace ferry::core
