// An NVIDIA GPU's memory. manifest.json keeps this unloaded until a tensor needs it.
#include "ferry/plugin.hpp"

#include <bit>

#include "driver.hpp"

namespace ferry::cuda {
namespace {

constexpr std::uint64_t transfer_bytes = 8 << 20;

/// Empty unless the memory is a GPU's. Asking needs no context, and fails if nothing has initialised the driver.
std::optional<int> device_holding(const Driver& driver, const void* data) {
  const auto address = std::bit_cast<CUdeviceptr>(data);
  unsigned type = 0;
  int device = 0;
  const bool is_on_device =
      driver.get_pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS &&
      type == CU_MEMORYTYPE_DEVICE &&
      driver.get_pointer_attribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) == CUDA_SUCCESS;
  return is_on_device ? std::optional{device} : std::nullopt;
}

/// Frees the memory under its own device's context, on whichever thread lets go of it last.
std::shared_ptr<void> owner_of(CUdeviceptr address, const std::shared_ptr<Driver>& driver, int device) {
  return {std::bit_cast<void*>(address), [address, driver, context = driver->context_of(device)](void* /*data*/) {
            // This fails only once the driver has shut down, and the memory is gone then.
            if (driver->push_context(context) != CUDA_SUCCESS) return;
            driver->deallocate(address);
            CUcontext popped = nullptr;
            driver->pop_context(&popped);
          }};
}

class Cuda final : public Location {
 public:
  Cuda() {
    try {
      driver_ = std::make_shared<Driver>();
    } catch (const Error& error) {
      why_no_driver_ = error.message();
    }
  }

  std::string tag(const void* data) const override {
    const auto device = driver_ && data != nullptr ? device_holding(*driver_, data) : std::nullopt;
    return device ? concat("cuda:", *device) : "";
  }

  void read(const void* data, std::uint64_t offset, std::span<std::byte> buffer) const override {
    const auto device = driver_ ? device_holding(*driver_, data) : std::nullopt;
    if (!device) throw Error(Errc::invalid_argument, "the tensor's memory is no longer on a GPU");
    const OnDevice selected{*driver_, *device};
    driver_->require(driver_->copy_to_host(buffer.data(), std::bit_cast<CUdeviceptr>(data) + offset, buffer.size()),
                     "copy from the GPU");
  }

  std::optional<Memory> restore(std::string_view tag, const Source& bytes) const override {
    if (tag != "cuda" && !tag.starts_with("cuda:")) return std::nullopt;
    const int device = device_named(tag);
    // The driver refuses to allocate nothing.
    if (bytes.size() == 0) return Memory{nullptr, {}};
    const OnDevice selected{*driver_, device};
    CUdeviceptr address = 0;
    driver_->require(driver_->allocate(&address, bytes.size()), concat("allocate ", bytes.size(), " bytes on ", tag));
    const std::shared_ptr<void> owner = owner_of(address, driver_, device);
    std::vector<std::byte> block(std::min(bytes.size(), transfer_bytes));
    for (std::uint64_t done = 0; done < bytes.size(); done += block.size()) {
      const std::size_t count = std::min<std::uint64_t>(block.size(), bytes.size() - done);
      bytes.read(done, block.data(), count);
      driver_->require(driver_->copy_to_device(address + done, block.data(), count), "copy to the GPU");
    }
    // A copy from pageable memory may return before the bytes have arrived.
    driver_->require(driver_->synchronise(nullptr), "copy to the GPU");
    return Memory{owner.get(), owner};
  }

 private:
  /// From "cuda" or "cuda:N". Fails unless that GPU is there.
  int device_named(std::string_view tag) const {
    const int device = tag == "cuda" ? 0 : parse_number<int>(tag.substr(5)).value_or(-1);
    if (device < 0) throw Error(Errc::invalid_argument, quote(tag) + " is not a CUDA device", remedy);
    const auto refusal = [tag](std::string_view cause) {
      return Error(Errc::unsupported, concat("cannot restore a tensor to ", quote(tag), ": ", cause), remedy);
    };
    if (!driver_) throw refusal(concat("no GPU is available (", why_no_driver_, ')'));
    int count = 0;
    try {
      count = driver_->device_count();
    } catch (const Error& error) {
      throw refusal(concat("no GPU is available (", error.message(), ')'));
    }
    if (device >= count) throw refusal("this machine has " + count_of(std::uint64_t(count), "GPU"));
    return device;
  }

  std::shared_ptr<Driver> driver_;
  std::string why_no_driver_;
};

}  // namespace
}  // namespace ferry::cuda

FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "cuda", .summary = "An NVIDIA GPU's memory", .priority = 120},
                      std::make_shared<ferry::cuda::Cuda>());
}
