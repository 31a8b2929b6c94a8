#include "strand.hpp"

namespace ferry::zero {

void Strand::append(const torch::StoredTensor* vector, std::uint64_t size) {
  const std::uint64_t start = std::exchange(size_, checked_add(size_, size));
  if (vector == nullptr) return;
  if (!vector->is_dense() || vector->dtype.block_elements != 1)
    malformed(quote(vector->source.file_name()), " has weights that are no plain vector");
  parts_.push_back({start, start + std::min(size, element_count(vector->shape)), vector->dtype, vector->source,
                    vector->byte_offset, vector->flags});
}

void Strand::take(std::uint64_t start, std::uint64_t stop, std::vector<Segment>& segments) {
  const std::uint64_t first = position_;
  skip(stop - start);
  for (; next_part_ < parts_.size(); ++next_part_) {
    const Segment& part = parts_[next_part_];
    const std::uint64_t from = std::max(first, part.start);
    const std::uint64_t to = std::min(position_, part.stop);
    if (from < to) {
      segments.push_back({start + (from - first), start + (to - first), part.dtype, part.source,
                          part.byte_offset + (from - part.start) * part.dtype.block_bytes, part.flags});
    }
    if (part.stop > position_) break;
  }
}

}  // namespace ferry::zero
