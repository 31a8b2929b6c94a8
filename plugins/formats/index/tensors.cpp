#include "tensors.hpp"

namespace ferry::index {

bool has_same_bytes(const Source& one, const Source& other) {
  constexpr std::uint64_t step = 256 << 10;
  if (one.size() != other.size()) return false;
  for (std::uint64_t at = 0; at < one.size(); at += step) {
    const std::uint64_t count = std::min(step, one.size() - at);
    if (one.read(at, count) != other.read(at, count)) return false;
  }
  return true;
}

bool is_same(const HeldTensor& one, const HeldTensor& other) {
  const TensorInfo first = one.info();
  const TensorInfo second = other.info();
  if (first.dtype != second.dtype ||
      !std::equal(first.shape.begin(), first.shape.end(), second.shape.begin(), second.shape.end()))
    return false;
  if (!first.has_data || !second.has_data) return first.has_data == second.has_data;
  const bool is_tied = one.holder.handle() == other.holder.handle() &&
                       first.tied_to.value_or(one.index) == second.tied_to.value_or(other.index);
  return is_tied || has_same_bytes(one.holder.tensor_source(one.index), other.holder.tensor_source(other.index));
}

}  // namespace ferry::index
