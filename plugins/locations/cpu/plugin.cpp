// The host's own memory.
#include "ferry/plugin.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace ferry {
namespace {

constexpr std::align_val_t alignment{64};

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
    const std::shared_ptr<void> owner{::operator new(bytes.size(), alignment),
                                      [](void* data) { ::operator delete(data, alignment); }};
    bytes.read(0, owner.get(), bytes.size());
    return Memory{owner.get(), owner};
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "cpu", .summary = "The host's memory", .priority = 100}, std::make_shared<ferry::Cpu>());
}
