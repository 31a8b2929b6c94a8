#include "fake_driver.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

struct CUctx_st {  // NOLINT(readability-identifier-naming)
  int device;
  int uses = 0;
};

namespace ferry::test::fake_driver {
namespace {

struct Allocation {
  int device;
  std::vector<char> bytes;
};

// A driver's state is the process's.
struct State {
  std::atomic<bool> is_initialised = false;
  std::mutex mutex;
  std::array<CUctx_st, device_count> contexts{{{0}, {1}, {2}}};
  /// By addresses that are reserved but, like a GPU's, cannot be read.
  std::map<CUdeviceptr, Allocation> allocations;
};

State& state() {
  static State one;
  return one;
}

std::vector<CUcontext>& own_stack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

/// Calls `use` with the allocation that holds the range, and the range's offset in it.
template <class Use>
CUresult with_allocation(CUdeviceptr address, std::size_t size, const Use& use) {
  if (!state().is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard lock{state().mutex};
  auto found = state().allocations.upper_bound(address);
  if (found == state().allocations.begin()) return CUDA_ERROR_INVALID_VALUE;
  --found;
  const std::size_t offset = address - found->first;
  return offset + size > found->second.bytes.size() ? CUDA_ERROR_INVALID_VALUE : use(found->second, offset);
}

/// As `with_allocation`, for what needs the allocation's context to be current.
template <class Use>
CUresult in_context(CUdeviceptr address, std::size_t size, const Use& use) {
  return with_allocation(address, size, [&](Allocation& allocation, std::size_t offset) {
    if (own_stack().empty() || own_stack().back()->device != allocation.device) return CUDA_ERROR_INVALID_CONTEXT;
    use(allocation, offset);
    return CUDA_SUCCESS;
  });
}

}  // namespace

std::vector<int> devices_in_use() {
  const std::lock_guard lock{state().mutex};
  std::vector<int> devices;
  for (const CUctx_st& context : state().contexts) {
    if (context.uses != 0) devices.push_back(context.device);
  }
  return devices;
}

std::size_t allocation_count() {
  const std::lock_guard lock{state().mutex};
  return state().allocations.size();
}

std::vector<int> context_stack() {
  std::vector<int> devices;
  for (const CUctx_st* context : own_stack()) devices.push_back(context->device);
  return devices;
}

}  // namespace ferry::test::fake_driver

using namespace ferry::test::fake_driver;

// The names are cuda.h's, whose macros also give them the versions that the real driver exports.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  state().is_initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult status, const char** text) {
  *text = status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "invalid use of the driver";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = device_count;
  return state().is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (!state().is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  *device = ordinal;
  return ordinal >= 0 && ordinal < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock{state().mutex};
  *context = &state().contexts.at(std::size_t(device));
  ++(*context)->uses;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const std::lock_guard lock{state().mutex};
  --state().contexts.at(std::size_t(device)).uses;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  const std::lock_guard lock{state().mutex};
  if (context == nullptr || context->uses == 0) return CUDA_ERROR_INVALID_CONTEXT;
  own_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (own_stack().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = own_stack().back();
  own_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  return own_stack().empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  if (own_stack().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > largest_allocation) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = std::bit_cast<CUdeviceptr>(::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::lock_guard lock{state().mutex};
  state().allocations.emplace(*address, Allocation{own_stack().back()->device, std::vector<char>(size)});
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context(address, 1, [address](const Allocation& allocation, std::size_t /*offset*/) {
    ::munmap(std::bit_cast<void*>(address), allocation.bytes.size());
    state().allocations.erase(address);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return in_context(to, size, [&](Allocation& allocation, std::size_t offset) {
    std::memcpy(&allocation.bytes[offset], from, size);
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) {
  return in_context(from, size, [&](const Allocation& allocation, std::size_t offset) {
    std::memcpy(to, &allocation.bytes[offset], size);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return with_allocation(address, 1, [&](const Allocation& allocation, std::size_t /*offset*/) {
    if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE && attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      return CUDA_ERROR_NOT_SUPPORTED;
    *static_cast<int*>(value) =
        attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? int{CU_MEMORYTYPE_DEVICE} : allocation.device;
    return CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
