#include "os/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "ferry/error.hpp"
#include "os/retrying.hpp"

namespace ferry::os {
namespace {

std::int64_t nanoseconds(const timespec& time) {
  return std::int64_t(std::uint64_t(time.tv_sec) * 1'000'000'000 + std::uint64_t(time.tv_nsec));
}

Status status_of(const struct stat& info) {
  using enum Status::Kind;
  const Status::Kind kind = S_ISREG(info.st_mode) ? file : S_ISDIR(info.st_mode) ? folder : other;
  return {kind,
          info.st_dev,
          info.st_ino,
          std::uint64_t(info.st_size),
          nanoseconds(info.st_mtim),
          nanoseconds(info.st_ctim)};
}

std::optional<Status> look_at(const Path& path, int flags) {
  struct stat info {};
  if (::fstatat(AT_FDCWD, path.c_str(), &info, flags) == 0) return status_of(info);
  const int cause = errno;
  if (cause == ENOENT || cause == ENOTDIR) return std::nullopt;
  fail(cause, "look at " + quote(path.native()));
}

int flags_for(File::Mode mode) {
  switch (mode) {
    case File::Mode::read: return O_RDONLY | O_NONBLOCK;
    case File::Mode::stream: return O_RDONLY;
    case File::Mode::update: return O_RDWR;
    case File::Mode::create: break;
  }
  return O_RDWR | O_CREAT | O_EXCL;
}

}  // namespace

void fail(int errno_value, const std::string& action) {
  const std::string message = concat("cannot ", action, ": ", std::generic_category().message(errno_value));
  switch (errno_value) {
    case ENOENT:
    case ENOTDIR: throw Error(Errc::not_found, message, "check the path");
    case EEXIST:
    case ENOTEMPTY: throw Error(Errc::exists, message, "choose another destination, or pass --force to replace it");
    case ENOSPC:
    case EDQUOT: throw Error(Errc::no_space, message, "the disk is full; free some space or write to another disk");
    case EFBIG:
      throw Error(Errc::no_space, message, "raise the file size limit, or write smaller files with --max-shard-size");
    case EACCES:
    case EPERM:
    case EROFS: throw Error(Errc::io, message, "check the permissions of the file and its folder");
    default: throw Error(Errc::io, message);
  }
}

std::optional<Status> status(const Path& path) { return look_at(path, 0); }
std::optional<Status> own_status(const Path& path) { return look_at(path, AT_SYMLINK_NOFOLLOW); }

File::File(const Path& path, Mode mode, std::string label)
    : descriptor_(-1), label_(label.empty() ? quote(path.native()) : std::move(label)) {
  descriptor_ = retrying([&] { return ::open(path.c_str(), flags_for(mode) | O_CLOEXEC, 0666); });
  if (descriptor_ < 0) fail_to(mode == Mode::create ? "create" : "open");
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), label_(std::move(other.label_)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::temporary(const Path& folder) {
  std::string name = folder / "ferry-XXXXXX";
  File file{-1, "a temporary file in " + quote(folder.native())};
  file.descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (file.descriptor_ < 0) file.fail_to("create");
  ::unlink(name.c_str());
  return file;
}

File File::standard_input() { return {::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "standard input"}; }
File File::standard_output() { return {::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "standard output"}; }

void File::fail_to(const char* verb) const {
  const int cause = errno;
  fail(cause, concat(verb, ' ', label_));
}

Status File::status() const {
  struct stat info {};
  if (::fstat(descriptor_, &info) != 0) fail_to("look at");
  return status_of(info);
}

std::uint64_t File::position() const {
  const off_t position = ::lseek(descriptor_, 0, SEEK_CUR);
  if (position < 0) fail_to("seek in");
  return std::uint64_t(position);
}

void File::read_at(std::uint64_t offset, std::span<std::byte> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count = retrying([&] { return ::pread(descriptor_, buffer.data(), buffer.size(), off_t(offset)); });
    if (count < 0) fail_to("read");
    if (count == 0) {
      throw Error(Errc::truncated, concat(label_, " was truncated while it was being read"),
                  "wait until whatever is writing it has finished");
    }
    buffer = buffer.subspan(std::size_t(count));
    offset += std::uint64_t(count);
  }
}

std::string File::read_up_to(std::uint64_t most) const {
  std::string bytes(std::min(status().size, most), '\0');
  read_at(0, std::as_writable_bytes(std::span{bytes}));
  return bytes;
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = retrying([&] { return ::pwrite(descriptor_, bytes.data(), bytes.size(), off_t(offset)); });
    if (count < 0) fail_to("write");
    bytes = bytes.subspan(std::size_t(count));
    offset += std::uint64_t(count);
  }
}

std::size_t File::read(std::span<std::byte> buffer) const {
  const ssize_t count = retrying([&] { return ::read(descriptor_, buffer.data(), buffer.size()); });
  if (count < 0) fail_to("read");
  return std::size_t(count);
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = retrying([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) fail_to("write");
    bytes = bytes.subspan(std::size_t(count));
  }
}

void File::allocate(std::uint64_t size) const {
  if (size == 0 || retrying([&] { return ::fallocate(descriptor_, 0, 0, off_t(size)); }) == 0) return;
  // posix_fallocate would write every block instead, which doubles the work on such file systems.
  if ((errno != EOPNOTSUPP && errno != ENOSYS) || ::ftruncate(descriptor_, off_t(size)) != 0) {
    const int cause = errno;
    fail(cause, concat("reserve ", size, " bytes for ", label_));
  }
}

void File::truncate(std::uint64_t size) const {
  if (retrying([&] { return ::ftruncate(descriptor_, off_t(size)); }) != 0) fail_to("truncate");
}

void File::sync() const {
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (retrying([&] { return ::fsync(descriptor_); }) != 0 && errno != EINVAL) fail_to("sync");
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) fail_to("write");
}

bool File::try_lock() const {
  // Where locks are not supported, going on without one is all that can be done.
  return retrying([&] { return ::flock(descriptor_, LOCK_EX | LOCK_NB); }) == 0 || errno != EWOULDBLOCK;
}

void File::unlock() const noexcept { ::flock(descriptor_, LOCK_UN); }

std::shared_ptr<std::byte> File::map(std::uint64_t offset, std::uint64_t size, Sharing sharing) const {
  const std::uint64_t lead = offset % std::uint64_t(::sysconf(_SC_PAGESIZE));
  const int flags = sharing == Sharing::shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
  void* start = ::mmap(nullptr, size + lead, PROT_READ | PROT_WRITE, flags, descriptor_, off_t(offset - lead));
  if (start == MAP_FAILED) fail_to("map");
  return {static_cast<std::byte*>(start) + lead,
          [start, length = size + lead](std::byte*) { ::munmap(start, length); }};
}

}  // namespace ferry::os
