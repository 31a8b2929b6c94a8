#include "spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "ferry/error.hpp"

namespace ferry::http {
namespace {

[[noreturn]] void failed(const char* action) {
  const int cause = errno;
  throw Error(cause == ENOSPC ? Errc::no_space : Errc::io,
              concat("cannot ", action, " a temporary copy: ", std::generic_category().message(cause)),
              "set TMPDIR to a folder with room for the file");
}

int open_unnamed() {
  std::error_code problem;
  std::string name = std::filesystem::temp_directory_path(problem) / "ferry-XXXXXX";
  if (problem) errno = problem.value();
  const int descriptor = problem ? -1 : ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) failed("create");
  ::unlink(name.c_str());
  return descriptor;
}

}  // namespace

Spool::Spool() : descriptor_(open_unnamed()) {}

Spool::~Spool() { ::close(descriptor_); }

void Spool::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0) failed("write");
    bytes.remove_prefix(std::size_t(count));
    size_ += std::uint64_t(count);
  }
}

void Spool::read(std::uint64_t offset, std::span<std::byte> buffer) const {
  for (std::size_t done = 0; done < buffer.size();) {
    const ssize_t count = ::pread(descriptor_, &buffer[done], buffer.size() - done, off_t(offset + done));
    if (count <= 0) failed("read");
    done += std::size_t(count);
  }
}

}  // namespace ferry::http
