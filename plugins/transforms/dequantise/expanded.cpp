#include "expanded.hpp"

namespace ferry::dequantise {
namespace {

// Of stored blocks at a time, however much is asked for.
constexpr std::size_t batch_bytes = 96 << 10;

}  // namespace

void Expanded::read(std::uint64_t offset, std::span<std::byte> buffer) const {
  const std::size_t stored_size = type_.dtype.block_bytes;
  const std::size_t expanded_size = type_.dtype.block_elements * sizeof(float);
  const std::size_t batch = std::min(batch_bytes / stored_size, buffer.size() / expanded_size + 1);
  const auto stored = std::make_unique_for_overwrite<std::uint8_t[]>(batch * stored_size);
  const auto expand = [&](std::uint64_t first, std::size_t count, std::byte* floats) {
    blocks_.read(first * stored_size, stored.get(), count * stored_size);
    type_.expand(stored.get(), count, floats);
  };

  while (!buffer.empty()) {
    const std::size_t lead = offset % expanded_size;
    const std::size_t whole_blocks = lead == 0 ? std::min(batch, buffer.size() / expanded_size) : 0;
    std::size_t size = whole_blocks * expanded_size;
    if (whole_blocks > 0) {
      expand(offset / expanded_size, whole_blocks, buffer.data());
    } else {
      std::vector<std::byte> cut(expanded_size);
      expand(offset / expanded_size, 1, cut.data());
      size = std::min(buffer.size(), expanded_size - lead);
      std::memcpy(buffer.data(), cut.data() + lead, size);
    }
    offset += size;
    buffer = buffer.subspan(size);
  }
}

}  // namespace ferry::dequantise
