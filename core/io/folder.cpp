#include "io/folder.hpp"

#include <set>

#include "io/arena.hpp"
#include "io/links.hpp"
#include "io/staging_site.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

// Folders that each link to the next several times would have a listing of exponential length.
constexpr std::size_t most_repeated_entries = 20'000;

struct Walk {
  std::vector<os::Status> above;
  std::set<std::pair<std::uint64_t, std::uint64_t>> visited = {};  ///< By device and inode.
  std::size_t repeated_entries = 0;
  std::vector<std::string> found = {};
};

std::optional<os::Status> status_if_visible(const os::Path& path) {
  try {
    return os::status(path);
  } catch (const Error&) {
    // What cannot be looked at is listed as a file, and fails if it is opened.
    return std::nullopt;
  }
}

class LocalFolder final : public Folder {
 public:
  LocalFolder(os::Path path, Links links) : path_(std::move(path)), absolute_(std::filesystem::absolute(path_ / ".")) {
    if (links == Links::checked) links_.emplace(absolute_);
    std::error_code ignored;
    name_ = std::filesystem::canonical(absolute_, ignored).filename();
  }

  const std::string& name() const override { return name_; }

  std::vector<std::string> files(unsigned depth) const override {
    Walk walk{{status_if_visible(absolute_).value_or(os::Status{})}};
    list("", depth, walk);
    std::sort(walk.found.begin(), walk.found.end());
    return std::move(walk.found);
  }

  const Source* open(Arena& arena, std::string_view file_name) const override {
    const os::Path path = here() / file_name;
    if (os::status(path)) return &arena.open_file(path);
    if (!os::name_exists(path) || is_switched_off(path)) return nullptr;
    throw Error(Errc::not_found, concat("the file ", quote(file_name), " is a link to a missing file"),
                "the download or copy is incomplete; fetch that file into the same folder");
  }

  void require_no_stray_link(std::string_view file_name) const override {
    if (const auto error = links_ ? links_->find_stray(file_name) : std::nullopt) throw Error{*error};
  }

 private:
  /// The path as it was given, which reads best in messages, unless the working folder has changed since.
  const os::Path& here() const { return std::filesystem::absolute(path_ / ".") == absolute_ ? path_ : absolute_; }

  void list(const std::string& prefix, unsigned depth, Walk& walk) const {
    auto& [above, visited, repeated_entries, found] = walk;
    const os::Path folder = here() / (prefix.empty() && here().empty() ? "." : prefix);
    const std::vector<std::string> entries = os::list_folder(folder);
    if (!visited.emplace(above.back().device, above.back().inode).second) repeated_entries += entries.size();
    if (repeated_entries > most_repeated_entries) {
      throw Error(Errc::unsupported, concat("links lead to folders such as ", quote(prefix), " in too many ways"),
                  "remove some of them, or name the checkpoint's file");
    }
    // A stray link may lead to the root of the file system. The subfolders behind it are listed as if they were files.
    const bool is_stray = links_ && links_->find_stray(prefix).has_value();
    for (const std::string& entry : entries) {
      const auto status = status_if_visible(folder / entry);
      if (!status && is_switched_off(folder / entry)) continue;
      if (is_stray || !status || status->kind != os::Status::Kind::folder) {
        found.push_back(prefix + entry);
        continue;
      }
      const bool is_loop =
          std::any_of(above.begin(), above.end(), [&](const os::Status& one) { return one.same_file(*status); });
      if (depth == 0 || is_loop || entry.starts_with('.') || !os::can_list(folder / entry)) continue;
      above.push_back(*status);
      list(concat(prefix, entry, '/'), depth - 1, walk);
      above.pop_back();
    }
  }

  os::Path path_;
  os::Path absolute_;
  std::string name_;
  std::optional<LinkCheck> links_;
};

}  // namespace

std::shared_ptr<const Folder> local_folder(const os::Path& path, Links links) {
  return std::make_shared<LocalFolder>(path, links);
}

bool stays_inside(std::string_view name) {
  if (name.empty() || name.front() == '/' || name.find_first_of(std::string_view{"\\\0", 2}) != std::string_view::npos)
    return false;
  const auto parts = split(name, '/');
  return std::find(parts.begin(), parts.end(), "..") == parts.end();
}

}  // namespace ferry::core
