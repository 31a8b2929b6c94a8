#include "remote/block_map.hpp"

namespace ferry::core {
namespace {

// Padding and record headers are not worth a request to skip.
constexpr std::uint64_t cheap_gap = 4 << 10;
constexpr std::uint64_t least_guess = 4 << 10;
// Neighbours that are wanted at different times share a block only while fetching it twice would cost little.
constexpr std::uint64_t largest_mixed_block = 256 << 10;
// A reader that announced nothing gets further blocks in flight for this part of what it has read in a row.
constexpr std::uint64_t run_per_byte_ahead = 4;

/// The last that starts at or before the offset.
Block* at_or_before(DistantFile& file, std::uint64_t offset) {
  const auto following = file.blocks.upper_bound(offset);
  return following == file.blocks.begin() ? nullptr : &std::prev(following)->second;
}

std::uint64_t end_of_gap(const DistantFile& file, std::uint64_t offset) {
  const auto following = file.blocks.upper_bound(offset);
  return following == file.blocks.end() ? file.size : following->first;
}

Block& add_block(DistantFile& file, std::uint64_t offset, std::uint64_t size) {
  Block& block = file.blocks[offset];
  block.file = &file;
  block.begin = offset;
  block.size = size;
  return block;
}

}  // namespace

void BlockMap::expect(DistantFile& file, std::uint64_t offset, std::uint64_t count) {
  for (const std::uint64_t end = offset + count; offset < end;) {
    Block& block = cover(file, offset, end);
    const std::uint64_t taken = std::min(end, block.end()) - offset;
    const bool is_in_line = block.wanted > 0 && block.served == 0 && block.run == 0;
    block.wanted = std::min(block.size, (is_in_line ? block.wanted : 0) + taken);
    block.served = block.run = 0;
    // What is expected twice keeps its first place, and the line goes on from the one before its second.
    if (!is_in_line) put_last(block);
    offset += taken;
  }
}

Block& BlockMap::cover(DistantFile& file, std::uint64_t offset, std::uint64_t end) {
  Block* before = at_or_before(file, offset);
  if (before != nullptr && offset < before->end()) return *before;
  end = std::min(end, end_of_gap(file, offset));
  if (before != nullptr && before->fetches == 0 && before->run == 0 && offset - before->end() <= cheap_gap) {
    const std::uint64_t limit = before->begin + largest_block_;
    if (before == last_ ? offset < limit : end - before->begin <= std::min(largest_mixed_block, largest_block_)) {
      before->size = std::min(end, limit) - before->begin;
      return *before;
    }
  }
  return add_block(file, offset, std::min(end - offset, largest_block_));
}

void BlockMap::put_last(Block& block) {
  if (last_ != nullptr) last_->next = &block;
  block.next = nullptr;
  last_ = &block;
}

Block& BlockMap::holding(DistantFile& file, std::uint64_t offset, std::uint64_t count) {
  Block* before = at_or_before(file, offset);
  if (before != nullptr && offset < before->end()) return *before;
  const std::uint64_t run = before != nullptr && offset - before->end() <= cheap_gap ? before->run : 0;
  const std::uint64_t size =
      std::min({std::max({count, least_guess, run}), largest_block_, end_of_gap(file, offset) - offset});
  Block& block = add_block(file, offset, size);
  block.wanted = size;
  block.run = run + size;
  return block;
}

Block* BlockMap::after(Block& block, std::uint64_t bytes_ahead) {
  if (block.run == 0) return block.next;
  const bool has_earned_more = block.run / run_per_byte_ahead >= bytes_ahead + largest_block_;
  return has_earned_more && block.end() < block.file->size ? &holding(*block.file, block.end(), 0) : nullptr;
}

}  // namespace ferry::core
