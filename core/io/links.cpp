#include "io/links.hpp"

#include <array>

#include "ferry/names.hpp"

namespace ferry::core {
namespace {

namespace fs = std::filesystem;

/// Hidden folders in which git-annex, DVC, Kubernetes and our own interrupted switch keep the contents of a folder's
/// visible files.
constexpr std::array content_stores{".git/annex/objects/*", ".dvc/cache/*", "..????_??_??_*", "*.ferry-switch/*"};

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// A clone's ".git/config" may hold a token, and so may ".env".
bool is_hidden_target(const fs::path& relative) {
  const auto is_hidden = [](const fs::path& part) { return part != "." && part.native().starts_with('.'); };
  const auto holds_it = [&relative](const char* store) { return matches_glob(relative.native(), store); };
  return std::any_of(relative.begin(), relative.end(), is_hidden) &&
         std::none_of(content_stores.begin(), content_stores.end(), holds_it);
}

Error stray_link_error(const fs::path& link, std::string_view destination, const fs::path& target) {
  return {Errc::denied, concat("the link ", quote(link.native()), " leads ", destination, quote(target.native())),
          "remove the link, or pass --follow-links if what it leads to may go into the output"};
}

}  // namespace

LinkCheck::LinkCheck(const os::Path& model_folder) {
  std::error_code ignored;
  folder_ = fs::canonical(model_folder.empty() ? "." : model_folder, ignored);
}

// huggingface_hub keeps a file as CACHE/models--OWNER--NAME/blobs/HASH, beside that repository's "snapshots". A large
// blob may itself be a link to CACHE/blobs/PREFIX/HASH, a store that all repositories share and a file marks.
bool LinkCheck::is_cache_blob(const os::Path& target) const {
  std::error_code ignored;
  if (!fs::is_regular_file(target, ignored)) return false;
  const fs::path above_parent = target.parent_path().parent_path();
  if (above_parent.filename() == "blobs") return fs::exists(above_parent / ".huggingface-shared-blobs", ignored);
  if (target.parent_path().filename() != "blobs") return false;
  const fs::path snapshots = above_parent / "snapshots";
  const bool is_named_as_repository = matches_glob(above_parent.filename().native(), "*s--*");
  return lies_within(folder_, snapshots) || (is_named_as_repository && fs::is_directory(snapshots, ignored));
}

std::optional<Error> LinkCheck::find_stray(const os::Path& name) const {
  fs::path reached = folder_;
  fs::path link;
  for (const fs::path& part : name) {
    reached /= part;
    link /= part;
    std::error_code failure;
    if (!fs::is_symlink(reached, failure)) continue;
    // Opening a link that leads nowhere fails with its own cause.
    if (!fs::exists(reached, failure)) break;
    // What a link through /proc leads to may have no path, and then counts as outside.
    const fs::path target = fs::canonical(reached, failure);
    if (failure || !lies_within(target, folder_)) {
      if (is_cache_blob(target)) break;
      return stray_link_error(link, "out of the model's folder, to ",
                              failure ? fs::read_symlink(reached, failure) : target);
    }
    if (const fs::path relative = target.lexically_relative(folder_); is_hidden_target(relative))
      return stray_link_error(link, "to the hidden ", relative);
    reached = target;
  }
  return std::nullopt;
}

}  // namespace ferry::core
