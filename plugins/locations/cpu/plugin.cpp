// The host's own memory.
#include "ferry/plugin.hpp"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace ferry {
namespace {

constexpr std::align_val_t alignment{64};
constexpr std::size_t huge_page_bytes = 2 << 20;

/// Filling fresh memory costs more in page faults than in copying, and a huge page takes one fault for 512.
std::shared_ptr<void> allocate_huge_pages(std::size_t size) {
  const std::size_t reserved = checked_add(size, huge_page_bytes);
  void* const start = ::mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Error(Errc::no_memory, concat("cannot allocate ", size, " bytes"));
  std::shared_ptr<void> owner{start, [reserved](void* mapped) { ::munmap(mapped, reserved); }};
  std::byte* const data =
      static_cast<std::byte*>(start) + padding_to(std::bit_cast<std::uintptr_t>(start), huge_page_bytes);
  // It is only advice, so a refusal does no harm. The rest of the last huge page would be wasted, so that gets none.
  ::madvise(data, size / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
  return {std::move(owner), data};
}

std::shared_ptr<void> allocate(std::size_t size) {
  if (size >= huge_page_bytes) return allocate_huge_pages(size);
  return {::operator new(size, alignment), [](void* data) { ::operator delete(data, alignment); }};
}

/// A device's memory has addresses too, but the kernel cannot read them. Where it will not say, the host is assumed.
bool host_can_read(const void* data) {
  char byte = 0;
  const iovec into{&byte, 1};
  const iovec from{const_cast<void*>(data), 1};
  return ::process_vm_readv(::getpid(), &into, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

class Cpu final : public Location {
 public:
  std::string tag(const void* data) const override { return data != nullptr && host_can_read(data) ? "cpu" : ""; }

  std::optional<Memory> restore(std::string_view tag, const Source& bytes) const override {
    if (tag != "cpu" && !tag.starts_with("cpu:")) return std::nullopt;
    const std::shared_ptr<void> owner = allocate(bytes.size());
    bytes.read(0, owner.get(), bytes.size());
    return Memory{owner.get(), owner};
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "cpu", .summary = "The host's memory", .priority = 100}, std::make_shared<ferry::Cpu>());
}
