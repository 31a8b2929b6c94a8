#include "io/arena.hpp"

#include "context/context.hpp"
#include "io/plain_sources.hpp"
#include "os/system.hpp"

namespace ferry::core {

Arena::~Arena() {
  // Newest first: a source may use the ones that it was made from while it is released.
  while (!sources_.empty()) sources_.pop_back();
}

void Arena::depend_on(std::shared_ptr<Arena> other) {
  const std::lock_guard lock{mutex_.get()};
  if (other.get() != this) dependencies_.push_back(std::move(other));
}

std::vector<const FilePool::Member*> Arena::files() const {
  std::vector<const FilePool::Member*> all = files_.members();
  const std::lock_guard lock{mutex_.get()};
  for (const auto& other : dependencies_) {
    const auto more = other->files();
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

std::vector<os::Path> Arena::named_folders() const {
  std::vector<os::Path> all = named_folders_;
  const std::lock_guard lock{mutex_.get()};
  for (const auto& other : dependencies_) {
    const auto more = other->named_folders();
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

std::uint64_t Arena::input_bytes() const {
  std::uint64_t total = input_bytes_;
  const std::lock_guard lock{mutex_.get()};
  for (const auto& other : dependencies_) total += other->input_bytes();
  return total;
}

const Source& Arena::open_file(const os::Path& path) { return make_input<FileSource>(files_.open(path)); }

std::vector<const Window*> Arena::checksummed_windows() {
  const std::lock_guard lock{mutex_.get()};
  std::vector<const Window*> windows;
  for (const auto& source : sources_) {
    if (const Window* window = source->as_window(); window != nullptr && window->checksum()) windows.push_back(window);
  }
  return windows;
}

std::string_view Arena::intern(std::string_view text) {
  if (text.empty()) return {};
  const std::lock_guard lock{mutex_.get()};
  const auto found = strings_.find(text);
  return found != strings_.end() ? *found : *strings_.emplace(text).first;
}

Arena::SpoolRange Arena::reserve_spool(std::uint64_t size) {
  GrowingFile& spool = spool_.get();
  const std::lock_guard lock{spool.mutex};
  context().limits.check_expansion(checked_add(spool.size, size), input_bytes());
  if (!spool.file) spool.file.emplace(os::File::temporary(os::temporary_folder()));
  return {&*spool.file, std::exchange(spool.size, spool.size + size)};
}

Arena::Spooled Arena::spool_stream(const std::function<std::size_t(Bytes)>& read) {
  GrowingFile& streams = streams_.get();
  const std::lock_guard lock{streams.mutex};
  if (!streams.file) streams.file.emplace(os::File::temporary(os::temporary_folder()));
  const std::uint64_t start = streams.size;
  std::vector<std::byte> block(64 << 10);
  while (const std::size_t count = read(block)) {
    context().limits.check_expansion(streams.size + count, input_bytes());
    streams.file->write_at(streams.size, Bytes{block}.first(count));
    streams.size += count;
  }
  return {{&*streams.file, start}, streams.size - start};
}

}  // namespace ferry::core
