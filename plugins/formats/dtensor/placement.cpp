#include "placement.hpp"

namespace ferry::dtensor {
namespace {

/// One division of an axis.
struct Cut {
  std::uint64_t count;
  std::uint64_t index;
  std::uint64_t split_factor;
};

/// As torch.chunk: all are as long as the first, until the elements run out.
Span chunk(std::uint64_t size, std::uint64_t count, std::uint64_t index) {
  const std::uint64_t step = size / count + (size % count == 0 ? 0 : 1);
  const std::uint64_t start = std::min(checked_mul(step, index), size);
  return {start, std::min(step, size - start)};
}

std::uint64_t total_size(const Spans& spans) {
  std::uint64_t size = 0;
  for (const Span& span : spans) size += span.size;
  return size;
}

Spans apply_cut(const Spans& held, const Cut& cut) {
  const std::uint64_t size = total_size(held);
  Spans kept;
  auto next = held.begin();
  std::uint64_t passed = 0;
  for (std::uint64_t at = 0; at < cut.split_factor; ++at) {
    const Span block = chunk(size, cut.split_factor, at);
    Span wanted = chunk(block.size, cut.count, cut.index);
    for (wanted.start += block.start; wanted.size > 0;) {
      for (; passed + next->size <= wanted.start; ++next) passed += next->size;
      const std::uint64_t skipped = wanted.start - passed;
      kept.push_back({next->start + skipped, std::min(wanted.size, next->size - skipped)});
      wanted = {wanted.start + kept.back().size, wanted.size - kept.back().size};
    }
  }
  return kept;
}

/// Makes each strided cut a plain one that comes after the cuts whose counts multiply to its split factor.
/// Leaves them as they are if there are no such cuts.
void put_in_order(std::vector<Cut>& cuts) {
  std::vector<Cut> ordered;
  for (std::size_t at = cuts.size(); at-- > 0;) {
    const Cut& cut = cuts[at];
    auto place = ordered.begin();
    std::uint64_t blocks = 1;
    for (; blocks < cut.split_factor && place != ordered.end(); ++place) blocks = checked_mul(blocks, place->count);
    if (blocks != cut.split_factor) return;
    ordered.insert(place, {cut.count, cut.index, 1});
  }
  cuts = std::move(ordered);
}

}  // namespace

std::vector<Spans> spans_at(ShapeView coordinate, ShapeView whole, std::span<const Placement> placements,
                            Striding striding) {
  std::vector<Spans> all;
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    std::vector<Cut> cuts;
    for (std::size_t at = 0; at < placements.size(); ++at) {
      if (placements[at].axis == axis)
        cuts.push_back({placements[at].rank_count, coordinate[at], placements[at].split_factor});
    }
    if (striding == Striding::as_order) put_in_order(cuts);
    Spans held{{0, whole[axis]}};
    for (const Cut& cut : cuts) held = apply_cut(held, cut);
    all.push_back(std::move(held));
  }
  return all;
}

Shape local_shape(const std::vector<Spans>& spans) {
  Shape shape;
  for (const Spans& of_axis : spans) shape.push_back(total_size(of_axis));
  return shape;
}

}  // namespace ferry::dtensor
