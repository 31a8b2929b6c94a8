// NVIDIA's driver API. The runtime API is no use to a library: it cannot put a thread back to having no context, and
// makes one, of some hundred megabytes, on GPU 0 for every thread that has not selected a device.
#pragma once

#include <cuda.h>

#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace ferry::cuda {

inline constexpr const char* remedy = "map the location to 'cpu'";

/// The functions of libcuda, and the contexts that were needed so far. Thread-safe.
class Driver {
 public:
  /// Fails as unsupported if no driver is installed. Initialises nothing.
  Driver();
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  /// Initialises the driver, which makes no context. Fails as unsupported if it has no GPU to offer.
  int device_count() const;
  /// The device's primary context, which the runtime API, and so torch, uses too. It lasts as long as this object.
  CUcontext context_of(int device);
  /// Fails as "cannot <action>" unless the status is success.
  void require(CUresult status, std::string_view action) const;

  decltype(&cuCtxPushCurrent) push_context = nullptr;
  decltype(&cuCtxPopCurrent) pop_context = nullptr;
  decltype(&cuPointerGetAttribute) get_pointer_attribute = nullptr;
  decltype(&cuMemAlloc) allocate = nullptr;
  decltype(&cuMemFree) deallocate = nullptr;
  decltype(&cuMemcpyHtoD) copy_to_device = nullptr;
  decltype(&cuMemcpyDtoH) copy_to_host = nullptr;
  decltype(&cuStreamSynchronize) synchronise = nullptr;

 private:
  std::string text_of(CUresult status) const;

  decltype(&cuInit) initialise_ = nullptr;
  decltype(&cuGetErrorString) get_error_string_ = nullptr;
  decltype(&cuDeviceGetCount) get_device_count_ = nullptr;
  decltype(&cuDeviceGet) get_device_ = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) retain_context_ = nullptr;
  decltype(&cuDevicePrimaryCtxRelease) release_context_ = nullptr;
  std::mutex mutex_;
  std::map<CUdevice, CUcontext> contexts_;
};

/// Makes a device's context current on the calling thread, and afterwards the one that it had, or none.
class OnDevice {
 public:
  OnDevice(Driver& driver, int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  const Driver& driver_;
};

}  // namespace ferry::cuda
