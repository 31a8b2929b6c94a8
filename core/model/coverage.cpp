#include "model/coverage.hpp"

#include <numeric>

namespace ferry::core {
namespace {

/// Halves the region at the boxes' edges until each part is wholly inside or outside every box.
class Search {
 public:
  explicit Search(const std::vector<Box>& boxes) : boxes_(boxes), work_left_(1'000'000 + 1'000 * boxes.size()) {}

  std::optional<CoverageFault> run(const Box& region, const std::vector<std::size_t>& touching) {
    if (touching.size() > work_left_) throw Error(Errc::limit, "its pieces interlock too much to be checked");
    work_left_ -= touching.size();
    for (std::size_t axis = 0; axis < region.extent.size(); ++axis) {
      if (const auto cut = middle_edge(region, touching, axis)) return split(region, touching, axis, *cut);
    }
    return touching.size() == 1 ? std::nullopt : std::optional{CoverageFault{region, touching}};
  }

 private:
  std::optional<std::uint64_t> middle_edge(const Box& region, const std::vector<std::size_t>& touching,
                                           std::size_t axis) const {
    Shape edges;
    for (const std::size_t index : touching) {
      const Box& box = boxes_[index];
      for (const std::uint64_t edge : {box.origin[axis], box.origin[axis] + box.extent[axis]}) {
        if (edge > region.origin[axis] && edge < region.origin[axis] + region.extent[axis]) edges.push_back(edge);
      }
    }
    if (edges.empty()) return std::nullopt;
    const auto middle = edges.begin() + std::ptrdiff_t(edges.size() / 2);
    std::nth_element(edges.begin(), middle, edges.end());
    return *middle;
  }

  std::optional<CoverageFault> split(const Box& region, const std::vector<std::size_t>& touching, std::size_t axis,
                                     std::uint64_t cut) {
    std::vector<std::size_t> below;
    std::vector<std::size_t> above;
    for (const std::size_t index : touching) {
      if (boxes_[index].origin[axis] < cut) below.push_back(index);
      if (boxes_[index].origin[axis] + boxes_[index].extent[axis] > cut) above.push_back(index);
    }
    Box half = region;
    half.extent[axis] = cut - region.origin[axis];
    if (auto fault = run(half, below)) return fault;
    half.origin[axis] = cut;
    half.extent[axis] = region.extent[axis] - half.extent[axis];
    return run(half, above);
  }

  const std::vector<Box>& boxes_;
  std::uint64_t work_left_;
};

}  // namespace

std::optional<CoverageFault> find_coverage_fault(const Shape& shape, const std::vector<Box>& boxes) {
  std::vector<std::size_t> all(boxes.size());
  std::iota(all.begin(), all.end(), 0);
  return Search{boxes}.run({Shape(shape.size()), shape}, all);
}

}  // namespace ferry::core
