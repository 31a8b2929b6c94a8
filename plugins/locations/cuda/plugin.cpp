// An NVIDIA GPU's memory. manifest.json keeps this unloaded until a tensor needs it.
#include "ferry/plugin.hpp"

#include <cuda_runtime_api.h>

namespace ferry {
namespace {

constexpr std::uint64_t transfer_bytes = 8 << 20;
constexpr const char* remedy = "map the location to 'cpu'";

void require(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  throw Error(status == cudaErrorMemoryAllocation ? Errc::no_memory : Errc::io,
              concat("cannot ", action, ": ", cudaGetErrorString(status)), remedy);
}

/// From "cuda" or "cuda:N".
int device_of(std::string_view tag) {
  const int device = tag == "cuda" ? 0 : parse_number<int>(tag.substr(5)).value_or(-1);
  if (device < 0) throw Error(Errc::invalid_argument, quote(tag) + " is not a CUDA device", remedy);
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    throw Error(
        Errc::unsupported,
        concat("cannot restore a tensor to ", quote(tag), ": no GPU is available (", cudaGetErrorString(status), ')'),
        remedy);
  }
  if (device >= count) {
    throw Error(
        Errc::unsupported,
        concat("cannot restore a tensor to ", quote(tag), ": this machine has ", count_of(std::uint64_t(count), "GPU")),
        remedy);
  }
  return device;
}

/// Leaves the calling thread on the device that it had.
class OnDevice {
 public:
  explicit OnDevice(int device) {
    require(cudaGetDevice(&previous_), "find the current GPU");
    require(cudaSetDevice(device), "select the GPU");
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { cudaSetDevice(previous_); }

 private:
  int previous_ = 0;
};

class Cuda final : public Location {
 public:
  std::string tag(const void* data) const override {
    cudaPointerAttributes attributes{};
    if (cudaPointerGetAttributes(&attributes, data) != cudaSuccess || attributes.type != cudaMemoryTypeDevice)
      return {};
    return concat("cuda:", attributes.device);
  }

  void read(const void* data, std::uint64_t offset, std::span<std::byte> buffer) const override {
    require(
        cudaMemcpy(buffer.data(), static_cast<const std::byte*>(data) + offset, buffer.size(), cudaMemcpyDeviceToHost),
        "copy from the GPU");
  }

  std::optional<Memory> restore(std::string_view tag, const Source& bytes) const override {
    if (tag != "cuda" && !tag.starts_with("cuda:")) return std::nullopt;
    const OnDevice selected{device_of(tag)};
    void* data = nullptr;
    require(cudaMalloc(&data, bytes.size()), concat("allocate ", bytes.size(), " bytes on ", tag));
    Memory memory{data, {data, [](void* allocated) { cudaFree(allocated); }}};
    std::vector<std::byte> block(std::min(bytes.size(), transfer_bytes));
    for (std::uint64_t done = 0; done < bytes.size(); done += block.size()) {
      const std::size_t count = std::min<std::uint64_t>(block.size(), bytes.size() - done);
      bytes.read(done, block.data(), count);
      require(cudaMemcpy(static_cast<std::byte*>(data) + done, block.data(), count, cudaMemcpyHostToDevice),
              "copy to the GPU");
    }
    // A copy from pageable memory may return before the bytes have arrived.
    require(cudaStreamSynchronize(nullptr), "copy to the GPU");
    return memory;
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "cuda", .summary = "An NVIDIA GPU's memory", .priority = 120},
                      std::make_shared<ferry::Cuda>());
}
