#include "os/system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "ferry/error.hpp"
#include "os/cpu_quota.hpp"
#include "os/retrying.hpp"

namespace ferry::os {
namespace {

[[noreturn]] void fail_on(const char* verb, const Path& path) {
  const int cause = errno;
  fail(cause, concat(verb, ' ', quote(path.native())));
}

bool try_rename(const Path& from, const Path& to, unsigned flags = 0) {
  return retrying([&] { return ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags); }) == 0;
}

/// Access control lists and security labels are among them.
std::map<std::string, std::string> extended_attributes(const Path& path) {
  const auto read = [](const auto& get) {
    std::string bytes(std::size_t(std::max<ssize_t>(get(nullptr, 0), 0)), '\0');
    bytes.resize(std::size_t(std::max<ssize_t>(get(bytes.data(), bytes.size()), 0)));
    return bytes;
  };
  const std::string names = read([&](char* out, std::size_t size) { return ::listxattr(path.c_str(), out, size); });
  std::map<std::string, std::string> attributes;
  for (const std::string_view listed : split(names, '\0')) {
    const std::string name{listed};
    attributes[name] =
        read([&](char* out, std::size_t size) { return ::getxattr(path.c_str(), name.c_str(), out, size); });
  }
  return attributes;
}

}  // namespace

std::vector<std::string> list_folder(const Path& folder) {
  // std::filesystem would make a whole path of each name, which every start would pay for with the plugins' folder.
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing{::opendir(folder.c_str())};
  if (const int problem = errno; !listing) fail(problem, "list " + quote(folder.native()));
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* entry = ::readdir(listing.get());  // NOLINT(concurrency-mt-unsafe): no other thread has this listing.
    if (entry == nullptr) break;
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  if (const int problem = errno; problem != 0) fail(problem, "list " + quote(folder.native()));
  std::sort(names.begin(), names.end());
  return names;
}

bool name_exists(const Path& path) {
  struct stat info {};
  return ::lstat(path.c_str(), &info) == 0;
}

bool is_mount_point(const Path& folder) {
  // Only the attribute shows a bind mount, and only the device shows a mount on an old kernel.
  struct statx info {};
  if (::statx(AT_FDCWD, folder.c_str(), 0, 0, &info) == 0 && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
    return true;
  const auto own = os::status(folder);
  const auto parents = os::status(folder / "..");
  return own && parents && own->device != parents->device;
}

bool can_list(const Path& folder) { return ::access(folder.c_str(), R_OK | X_OK) == 0; }
bool can_write_in(const Path& folder) { return ::access(folder.c_str(), W_OK | X_OK) == 0; }

bool make_folder(const Path& folder) {
  if (retrying([&] { return ::mkdir(folder.c_str(), 0777); }) == 0) return true;
  if (errno != EEXIST) fail_on("create a folder in", folder.has_parent_path() ? folder.parent_path() : ".");
  return false;
}

void sync(const Path& file_or_folder) { File{file_or_folder, File::Mode::read}.sync(); }

void remove_file(const Path& path) {
  if (retrying([&] { return ::unlink(path.c_str()); }) != 0 && errno != ENOENT) fail_on("remove", path);
}

void remove_all(const Path& path) {
  std::error_code problem;
  std::filesystem::remove_all(path, problem);
  if (problem) fail(problem.value(), "remove " + quote(path.native()));
}

void set_aside(const Path& path, const Path& aside) {
  if (!try_rename(path, aside)) fail_on("remove", path);
}

void rename(const Path& from, const Path& to) {
  if (!try_rename(from, to)) fail_on("put the output at", to);
}

void rename_without_replacing(const Path& from, const Path& to) {
  if (try_rename(from, to, RENAME_NOREPLACE)) return;
  if (errno != EINVAL && errno != ENOSYS) fail_on("put the output at", to);
  if (name_exists(to)) fail(EEXIST, "put the output at " + quote(to.native()));
  os::rename(from, to);
}

bool exchange(const Path& one, const Path& other) { return try_rename(one, other, RENAME_EXCHANGE); }

bool link(const Path& file, const Path& new_name) {
  return retrying([&] { return ::linkat(AT_FDCWD, file.c_str(), AT_FDCWD, new_name.c_str(), 0); }) == 0;
}

bool make_alike(const Path& original, const Path& copy) {
  struct stat first {};
  struct stat second {};
  return ::stat(original.c_str(), &first) == 0 && ::chmod(copy.c_str(), first.st_mode & ALLPERMS) == 0 &&
         ::stat(copy.c_str(), &second) == 0 && first.st_mode == second.st_mode && first.st_uid == second.st_uid &&
         first.st_gid == second.st_gid && extended_attributes(original) == extended_attributes(copy);
}

std::optional<std::uint64_t> free_space(const Path& path) {
  struct statvfs disk {};
  for (Path at = std::filesystem::absolute(path / "."); ::statvfs(at.c_str(), &disk) != 0; at = at.parent_path()) {
    if (at == at.parent_path()) return std::nullopt;
  }
  // Some network and user-space file systems report no size at all.
  if (disk.f_blocks == 0) return std::nullopt;
  return std::uint64_t{::geteuid() == 0 ? disk.f_bfree : disk.f_bavail} * disk.f_frsize;
}

std::uint64_t most_open_files() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

std::string boot_id() try {
  std::string id(36, '\0');
  id.resize(File{"/proc/sys/kernel/random/boot_id", File::Mode::read}.read(std::as_writable_bytes(std::span{id})));
  return id;
} catch (const Error&) {
  return {};
}

unsigned processor_count() {
  cpu_set_t processors;
  const unsigned allowed =
      ::sched_getaffinity(0, sizeof processors, &processors) == 0 ? unsigned(CPU_COUNT(&processors)) : 1;
  return std::min(allowed, cpu_quota().value_or(allowed));
}

int thread_id() { return ::gettid(); }

// Signal 0 is not sent; it only asks whether the thread is there.
bool is_own_thread(int id) { return ::tgkill(::getpid(), id, 0) == 0; }

std::string environment(const char* name) { return std::string{view(::secure_getenv(name))}; }

Path temporary_folder() {
  const std::string folder = environment("TMPDIR");
  return folder.empty() ? "/tmp" : folder;
}

}  // namespace ferry::os
