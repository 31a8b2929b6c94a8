#include "io/staging_site.hpp"

#include "ferry/text.hpp"

namespace ferry::core {
namespace {

os::Path hidden_beside(const os::Path& destination, std::string_view suffix) {
  constexpr std::size_t longest_stem = 200;
  return destination.parent_path() / concat('.', destination.filename().native().substr(0, longest_stem), suffix);
}

}  // namespace

os::Path staging_beside(const os::Path& destination) { return hidden_beside(destination, staging_suffix); }
os::Path switch_beside(const os::Path& destination) { return hidden_beside(destination, switch_suffix); }
os::Path files_in(const os::Path& staging_folder) { return staging_folder / "files"; }
os::Path journal_in(const os::Path& staging_folder) { return staging_folder / "journal"; }

bool is_switched_off(const os::Path& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::string target = fs::read_symlink(path, ignored);
  const std::string through = concat(switch_suffix, '/', switch_link, '/');
  const std::size_t at = target.find(through);
  // Without its switch folder, it is a broken link like any other.
  return at != std::string::npos && fs::status(path, ignored).type() == fs::file_type::not_found &&
         fs::exists(path.parent_path() / target.substr(0, at + through.size()), ignored);
}

}  // namespace ferry::core
