#include "io/staging_site.hpp"

#include "ferry/error.hpp"
#include "os/system.hpp"

namespace ferry::core {

os::Path staging_beside(const os::Path& destination) {
  constexpr std::size_t longest_stem = 200;
  return destination.parent_path() /
         concat('.', destination.filename().native().substr(0, longest_stem), staging_suffix);
}

os::Path journal_in(const os::Path& staging_folder) { return staging_folder / "journal"; }

void require_no_unfinished_move(const os::Path& folder) {
  std::error_code problem;
  const os::Path real = std::filesystem::canonical(folder / ".", problem);
  if (problem || !os::can_list(real)) return;
  std::vector<os::Path> sites{staging_beside(real)};
  for (const std::string& name : os::list_folder(real)) {
    if (name.ends_with(staging_suffix)) sites.push_back(real / name);
  }
  for (const os::Path& site : sites) {
    if (!os::name_exists(journal_in(site))) continue;
    throw Error(Errc::io, concat("a conversion has not finished moving its files here from ", quote(site.native())),
                "wait for it; if it was killed, run it again, which first completes the move (if this folder was its "
                "source too, name the weight file as the source)");
  }
}

}  // namespace ferry::core
