#include "os/access.hpp"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "ferry/error.hpp"
#include "os/retrying.hpp"

namespace ferry::os {
namespace {

std::optional<struct stat> stat_if_there(const Path& path) {
  struct stat info {};
  if (::stat(path.c_str(), &info) == 0) return info;
  const int cause = errno;
  if (cause == ENOENT || cause == ENOTDIR) return std::nullopt;
  fail(cause, "look at " + quote(path.native()));
}

struct stat stat_of(const Path& path) {
  const auto info = stat_if_there(path);
  if (!info) fail(ENOENT, "look at " + quote(path.native()));
  return *info;
}

/// Empty if the mode says it all.
std::vector<posix_acl_xattr_entry> access_list_of(const Path& path) {
  constexpr const char* attribute = "system.posix_acl_access";
  constexpr std::size_t header_bytes = sizeof(posix_acl_xattr_header);
  const ssize_t size = ::getxattr(path.c_str(), attribute, nullptr, 0);
  if (size <= ssize_t(header_bytes)) return {};
  std::string bytes(std::size_t(size), '\0');
  if (::getxattr(path.c_str(), attribute, bytes.data(), bytes.size()) != size)
    throw Error(Errc::io, "cannot read the access control list of " + quote(path.native()), "try again");
  std::vector<posix_acl_xattr_entry> entries((bytes.size() - header_bytes) / sizeof(posix_acl_xattr_entry));
  std::memcpy(entries.data(), bytes.data() + header_bytes, entries.size() * sizeof(posix_acl_xattr_entry));
  return entries;
}

Readers readers_by(const struct stat& info, const Path& path) {
  const unsigned right = S_ISDIR(info.st_mode) ? ACL_EXECUTE : ACL_READ;
  Readers readers{.is_everyone = (info.st_mode & right) != 0};
  const auto admit = [&](Readers::Kind kind, std::uint32_t id, unsigned rights) {
    // Where there is a list, the group's bits of the mode are a mask over all its users and groups.
    if ((rights & right & (info.st_mode >> 3U)) != 0) {
      readers.listed.emplace(kind, id);
    } else {
      readers.is_everyone = false;
    }
  };
  const std::vector<posix_acl_xattr_entry> entries = access_list_of(path);
  if (entries.empty()) admit(Readers::Kind::group, info.st_gid, right);
  for (const posix_acl_xattr_entry& entry : entries) {
    const unsigned tag = le16toh(entry.e_tag);
    if (tag == ACL_USER) admit(Readers::Kind::user, le32toh(entry.e_id), le16toh(entry.e_perm));
    if (tag == ACL_GROUP) admit(Readers::Kind::group, le32toh(entry.e_id), le16toh(entry.e_perm));
    if (tag == ACL_GROUP_OBJ) admit(Readers::Kind::group, info.st_gid, le16toh(entry.e_perm));
  }
  return readers;
}

}  // namespace

void Readers::intersect(const Readers& other) {
  if (other.is_everyone) return;
  if (is_everyone) *this = other;
  std::erase_if(listed, [&](const auto& reader) { return !other.listed.contains(reader); });
}

Readers readers_of(const Path& path) {
  const auto info = stat_if_there(path);
  return info ? readers_by(*info, path) : Readers{};
}

unsigned mode_within(const Path& path, const Readers& allowed) {
  const struct stat info = stat_of(path);
  const unsigned mode = info.st_mode & ALLPERMS;
  if (allowed.is_everyone) return mode;
  const Readers own = readers_by(info, path);
  const bool is_group_allowed =
      std::includes(allowed.listed.begin(), allowed.listed.end(), own.listed.begin(), own.listed.end());
  return mode & ~unsigned(is_group_allowed ? S_IRWXO : S_IRWXO | S_IRWXG);
}

void set_mode(const Path& path, unsigned mode) {
  if (retrying([&] { return ::chmod(path.c_str(), mode); }) == 0) return;
  const int cause = errno;
  if (cause != EPERM && cause != EOPNOTSUPP && cause != ENOSYS)
    fail(cause, "set the permissions of " + quote(path.native()));
}

void limit_readers(const Path& path, const Readers& allowed) {
  if (!allowed.is_everyone) set_mode(path, mode_within(path, allowed));
}

void copy_group(const Path& original, const Path& copy) {
  // If this fails, the copy keeps its group, which `mode_within` then judges.
  if (const auto info = stat_if_there(original))
    retrying([&] { return ::chown(copy.c_str(), uid_t(-1), info->st_gid); });
}

void copy_folder_access(const Path& original, const Path& copy) {
  copy_group(original, copy);
  unsigned mode = (stat_of(original).st_mode & ALLPERMS) | S_IRWXU;
  // In a sticky folder such as /tmp, others may add files but not touch ours.
  if ((mode & S_ISVTX) != 0) mode &= ~unsigned(S_ISVTX | S_IWGRP | S_IWOTH);
  set_mode(copy, mode);
  limit_readers(copy, readers_of(original));
}

}  // namespace ferry::os
