#include "writer/spool.hpp"

namespace ferry::core {

Spool::Range Spool::reserve(std::uint64_t size, const os::Path& folder) {
  // Each file is a share of what waits already, so even a terabyte needs few descriptors.
  constexpr std::uint64_t smallest_file = 16 << 20;
  constexpr std::uint64_t share = 16;
  std::shared_ptr<Sink> file = last_file_.lock();
  if (!file || last_file_size_ >= std::max(smallest_file, waiting() / share)) {
    last_file_ = file = FileSink::temporary(folder);
    last_file_size_ = 0;
  }
  file->allocate(checked_add(last_file_size_, size));
  size_ += size;
  return {std::move(file), std::exchange(last_file_size_, last_file_size_ + size)};
}

}  // namespace ferry::core
