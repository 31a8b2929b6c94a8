#include "model/chunks.hpp"

#include <numeric>

namespace ferry::core {
namespace {

constexpr std::size_t leaf_size = 8;

}  // namespace

bool Box::meets(const Box& other) const {
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    const std::uint64_t end = std::min(origin[axis] + extent[axis], other.origin[axis] + other.extent[axis]);
    if (std::max(origin[axis], other.origin[axis]) >= end) return false;
  }
  return true;
}

Box Box::shared_with(const Box& other) const {
  Box shared = *this;
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    shared.origin[axis] = std::max(origin[axis], other.origin[axis]);
    shared.extent[axis] =
        std::min(origin[axis] + extent[axis], other.origin[axis] + other.extent[axis]) - shared.origin[axis];
  }
  return shared;
}

/// Bounding boxes in a binary heap: node n holds a range of `order_`, and nodes 2n and 2n + 1 its halves.
class Chunks::Tree {
 public:
  explicit Tree(const std::vector<Chunk>& chunks) : order_(chunks.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    build(chunks, 1, order_);
  }

  template <class Visit>
  void search(const Box& box, const Visit& visit) const {
    search(box, visit, 1, order_);
  }

 private:
  void build(const std::vector<Chunk>& chunks, std::size_t node, std::span<std::size_t> held) {
    Box bounds = chunks[held.front()].box;
    std::size_t widest = 0;
    double most_across = 0;
    for (std::size_t axis = 0; axis < bounds.extent.size(); ++axis) {
      std::uint64_t end = 0;
      double total_extent = 0;
      for (const std::size_t index : held) {
        const Box& box = chunks[index].box;
        bounds.origin[axis] = std::min(bounds.origin[axis], box.origin[axis]);
        end = std::max(end, box.origin[axis] + box.extent[axis]);
        total_extent += double(box.extent[axis]);
      }
      bounds.extent[axis] = end - bounds.origin[axis];
      // Splitting where the most chunks lie side by side leaves the halves' bounds overlapping least.
      if (const double across = double(bounds.extent[axis]) / total_extent; across > most_across) {
        most_across = across;
        widest = axis;
      }
    }
    if (node >= bounds_.size()) bounds_.resize(node + 1);
    bounds_[node] = std::move(bounds);
    if (held.size() <= leaf_size) return;
    const std::size_t half = held.size() / 2;
    std::nth_element(held.begin(), held.begin() + std::ptrdiff_t(half), held.end(),
                     [&](std::size_t one, std::size_t other) {
                       return chunks[one].box.origin[widest] < chunks[other].box.origin[widest];
                     });
    build(chunks, 2 * node, held.first(half));
    build(chunks, 2 * node + 1, held.subspan(half));
  }

  template <class Visit>
  void search(const Box& box, const Visit& visit, std::size_t node, std::span<const std::size_t> held) const {
    if (!bounds_[node].meets(box)) return;
    if (held.size() <= leaf_size) {
      for (const std::size_t index : held) visit(index);
      return;
    }
    search(box, visit, 2 * node, held.first(held.size() / 2));
    search(box, visit, 2 * node + 1, held.subspan(held.size() / 2));
  }

  std::vector<std::size_t> order_;
  std::vector<Box> bounds_;
};

void Chunks::build_index() {
  if (!tree_ && size() > leaf_size) tree_ = std::make_shared<Tree>(chunks_);
}

void Chunks::for_each_in(const Box& box, const std::function<void(std::size_t)>& visit) const {
  const auto visit_if_met = [&](std::size_t index) {
    if (chunks_[index].box.meets(box)) visit(index);
  };
  if (tree_) return tree_->search(box, visit_if_met);
  for (std::size_t index = 0; index < size(); ++index) visit_if_met(index);
}

}  // namespace ferry::core
