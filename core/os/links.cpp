#include "os/links.hpp"

#include <unistd.h>

#include <cerrno>
#include <climits>

#include "ferry/error.hpp"
#include "os/retrying.hpp"

namespace ferry::os {

void make_symlink(const std::string& target, const Path& path) {
  if (retrying([&] { return ::symlink(target.c_str(), path.c_str()); }) == 0) return;
  const int cause = errno;
  fail(cause, "put the output at " + quote(path.native()));
}

std::string link_target(const Path& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t length = retrying([&] { return ::readlink(path.c_str(), target.data(), target.size()); });
  if (length >= 0) return target.substr(0, std::size_t(length));
  const int cause = errno;
  if (cause == EINVAL || cause == ENOENT || cause == ENOTDIR) return {};
  fail(cause, "look at " + quote(path.native()));
}

bool is_real_folder(const Path& path) { return own_status(path).value_or(Status{}).kind == Status::Kind::folder; }

std::string link_on_way(const Path& folder, std::string_view name) {
  for (std::size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/', end + 1)) {
    if (!link_target(folder / name.substr(0, end)).empty()) return std::string{name.substr(0, end)};
  }
  return {};
}

}  // namespace ferry::os
