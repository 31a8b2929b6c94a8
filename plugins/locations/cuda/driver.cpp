#include "driver.hpp"

#include <dlfcn.h>

#include "ferry/error.hpp"

namespace ferry::cuda {
namespace {

template <class Function>
void look_up(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, symbol));
  if (function == nullptr) throw Error(Errc::unsupported, concat("NVIDIA's driver is too old to have ", symbol));
}

}  // namespace

Driver::Driver() {
  // It is never closed: the driver has threads of its own.
  void* const library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(Errc::unsupported, "NVIDIA's driver is not installed");
  // cuda.h gives some functions the suffix _v2 by a macro.
  look_up(library, "cuCtxPushCurrent_v2", push_context);
  look_up(library, "cuCtxPopCurrent_v2", pop_context);
  look_up(library, "cuPointerGetAttribute", get_pointer_attribute);
  look_up(library, "cuMemAlloc_v2", allocate);
  look_up(library, "cuMemFree_v2", deallocate);
  look_up(library, "cuMemcpyHtoD_v2", copy_to_device);
  look_up(library, "cuMemcpyDtoH_v2", copy_to_host);
  look_up(library, "cuStreamSynchronize", synchronise);
  look_up(library, "cuInit", initialise_);
  look_up(library, "cuGetErrorString", get_error_string_);
  look_up(library, "cuDeviceGetCount", get_device_count_);
  look_up(library, "cuDeviceGet", get_device_);
  look_up(library, "cuDevicePrimaryCtxRetain", retain_context_);
  look_up(library, "cuDevicePrimaryCtxRelease_v2", release_context_);
}

Driver::~Driver() {
  for (const auto& retained : contexts_) release_context_(retained.first);
}

int Driver::device_count() const {
  if (const CUresult status = initialise_(0); status != CUDA_SUCCESS) throw Error(Errc::unsupported, text_of(status));
  int count = 0;
  require(get_device_count_(&count), "count the GPUs");
  return count;
}

CUcontext Driver::context_of(int device) {
  CUdevice handle = 0;
  require(get_device_(&handle, device), "find the GPU");
  const std::lock_guard lock{mutex_};
  if (const auto known = contexts_.find(handle); known != contexts_.end()) return known->second;
  CUcontext context = nullptr;
  require(retain_context_(&context, handle), concat("use GPU ", device));
  contexts_.emplace(handle, context);
  return context;
}

void Driver::require(CUresult status, std::string_view action) const {
  if (status == CUDA_SUCCESS) return;
  throw Error(status == CUDA_ERROR_OUT_OF_MEMORY ? Errc::no_memory : Errc::io,
              concat("cannot ", action, ": ", text_of(status)), remedy);
}

std::string Driver::text_of(CUresult status) const {
  const char* text = nullptr;
  return get_error_string_(status, &text) == CUDA_SUCCESS ? std::string{text} : concat("CUDA error ", int(status));
}

OnDevice::OnDevice(Driver& driver, int device) : driver_(driver) {
  driver.require(driver.push_context(driver.context_of(device)), "select the GPU");
}

OnDevice::~OnDevice() {
  CUcontext popped = nullptr;
  driver_.pop_context(&popped);
}

}  // namespace ferry::cuda
