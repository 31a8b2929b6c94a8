#include "io/arena.hpp"

#include "io/plain_sources.hpp"
#include "os/system.hpp"

namespace ferry::core {

Arena::~Arena() {
  // Newest first: a source may use the ones that it was made from while it is released.
  while (!sources_.empty()) sources_.pop_back();
}

const Source& Arena::open_file(const os::Path& path) { return make_input<FileSource>(files_.open(path)); }

std::vector<const Window*> Arena::checksummed_windows() {
  const std::lock_guard lock{mutex_};
  std::vector<const Window*> windows;
  for (const auto& source : sources_) {
    if (const Window* window = source->as_window(); window != nullptr && window->checksum()) windows.push_back(window);
  }
  return windows;
}

std::string_view Arena::intern(std::string_view text) {
  if (text.empty()) return {};
  const std::lock_guard lock{mutex_};
  const auto found = strings_.find(text);
  return found != strings_.end() ? *found : *strings_.emplace(text).first;
}

Arena::SpoolRange Arena::reserve_spool(std::uint64_t size) {
  const std::lock_guard lock{mutex_};
  if (!spool_) spool_.emplace(os::File::temporary(os::temporary_folder()));
  return {&*spool_, std::exchange(spool_size_, checked_add(spool_size_, size))};
}

}  // namespace ferry::core
