#include "floats.hpp"

namespace ferry::dequantise {

void GroupedFloats::read(std::uint64_t offset, std::span<std::byte> buffer) const {
  constexpr std::size_t batch_bytes = 256 << 10;
  while (!buffer.empty()) {
    const std::size_t lead = offset % group_bytes_;
    const std::size_t whole_groups = lead == 0 ? std::min(batch_bytes, buffer.size()) / group_bytes_ : 0;
    std::size_t size = whole_groups * group_bytes_;
    if (whole_groups > 0) {
      expand(offset / group_bytes_, whole_groups, buffer.data());
    } else {
      std::vector<std::byte> cut(group_bytes_);
      expand(offset / group_bytes_, 1, cut.data());
      size = std::min(buffer.size(), group_bytes_ - lead);
      std::memcpy(buffer.data(), cut.data() + lead, size);
    }
    offset += size;
    buffer = buffer.subspan(size);
  }
}

}  // namespace ferry::dequantise
