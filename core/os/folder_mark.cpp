#include "os/folder_mark.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "os/retrying.hpp"

namespace ferry::os {
namespace {

/// Returns the type of lock that the call leaves in its argument, or F_UNLCK if it fails.
int lock_byte(int descriptor, int command, short type, std::uint64_t offset) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = off_t(offset);
  range.l_len = 1;
  return retrying([&] { return ::fcntl(descriptor, command, &range); }) == 0 ? range.l_type : F_UNLCK;
}

}  // namespace

FolderMark::FolderMark(const Path& folder, std::uint64_t number)
    : descriptor_(retrying([&] { return ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); })),
      number_(number) {
  if (descriptor_ >= 0) lock_byte(descriptor_, F_OFD_SETLK, F_RDLCK, number_);
}

FolderMark::~FolderMark() {
  if (descriptor_ < 0) return;
  // Closing alone would leave the mark to a child that was forked meanwhile.
  lock_byte(descriptor_, F_OFD_SETLK, F_UNLCK, number_);
  ::close(descriptor_);
}

bool FolderMark::sees(std::uint64_t number) const {
  return descriptor_ >= 0 && lock_byte(descriptor_, F_OFD_GETLK, F_WRLCK, number) != F_UNLCK;
}

}  // namespace ferry::os
