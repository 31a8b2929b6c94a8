#include "model/tensor.hpp"

#include "io/plain_sources.hpp"
#include "kernels/fix_up.hpp"
#include "model/coverage.hpp"

namespace ferry::core {
namespace {

bool is_row_major(const Shape& extent, const Shape& strides) {
  const Shape dense = dense_strides(extent);
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

void require_inside(const Box& box, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (box.origin[axis] > shape[axis] || box.extent[axis] > shape[axis] - box.origin[axis]) {
      malformed("a piece of shape ", shape_text(box.extent), " at ", shape_text(box.origin),
                " reaches outside the shape ", shape_text(shape));
    }
  }
}

}  // namespace

Shape Tensor::in_blocks(Shape elements) const {
  if (stored_dtype.block_elements == 1) return elements;
  if (elements.empty() || elements.back() % stored_dtype.block_elements != 0) {
    throw Error(Errc::unsupported, concat("a view or piece cuts through ", stored_dtype.name, " blocks"));
  }
  elements.back() /= stored_dtype.block_elements;
  return elements;
}

Box Tensor::block_box(const Chunk& chunk) const {
  if (chunk.box.extent.empty()) return {Shape(shape.size(), 0), in_blocks(shape)};
  return {in_blocks(chunk.box.origin), in_blocks(chunk.box.extent)};
}

Shape Tensor::block_strides(const Chunk& chunk) const {
  return chunk.strides.empty() ? dense_strides(block_box(chunk).extent) : chunk.strides;
}

void Tensor::add_chunk(Chunk chunk) {
  if (!has_data) throw Error(Errc::invalid_argument, "a tensor without data takes no chunks");
  if (!chunk.box.origin.empty() || !chunk.box.extent.empty()) {
    if (chunk.box.origin.empty()) chunk.box.origin.assign(shape.size(), 0);
    if (chunk.box.extent.empty()) chunk.box.extent = shape;
    require_inside(chunk.box, shape);
    if (chunk.box.extent == shape) chunk.box = {};
  }
  if (element_count(chunk.box.extent.empty() ? shape : chunk.box.extent) == 0) return;
  require_fixable(stored_dtype, chunk.flags);

  std::uint64_t reach = ferry::byte_size(stored_dtype, shape);
  if (!chunk.box.extent.empty() || !chunk.strides.empty()) {
    in_blocks(shape);
    const Shape extent = block_box(chunk).extent;
    if (!chunk.strides.empty() && is_row_major(extent, chunk.strides)) chunk.strides = Shape{};
    reach = checked_mul(strided_span(extent, block_strides(chunk)), stored_dtype.block_bytes);
  }
  chunk.source->require(chunk.byte_offset, reach, "its data");
  chunks.push_back(std::move(chunk));
}

void Tensor::require_covered() const {
  if (!has_data || element_count(shape) == 0 || (chunks.size() == 1 && chunks[0].box.extent.empty())) return;
  std::vector<Box> boxes;
  boxes.reserve(chunks.size());
  for (const Chunk& chunk : chunks)
    boxes.push_back(chunk.box.extent.empty() ? Box{Shape(shape.size()), shape} : chunk.box);
  const auto fault = find_coverage_fault(shape, boxes);
  if (!fault) return;
  const std::string region =
      concat("the region of shape ", shape_text(fault->region.extent), " at ", shape_text(fault->region.origin));
  if (fault->boxes.empty()) {
    throw Error(Errc::malformed, concat(region, " is missing: no piece covers it"),
                "check that every rank's file is there");
  }
  malformed("pieces in ", quote(chunks[fault->boxes[0]].source->file_name()), " and ",
            quote(chunks[fault->boxes[1]].source->file_name()), " overlap in ", region);
}

void Tensor::blank(Arena& arena) {
  const auto zeros = [](std::uint64_t /*offset*/, Bytes buffer) { std::memset(buffer.data(), 0, buffer.size()); };
  if (!has_data) location = {};
  has_data = true;
  stored_dtype = dtype;
  former_tie = 0;
  chunks.clear();
  add_chunk({&arena.make_input<FunctionSource>(byte_size(), zeros)});
}

}  // namespace ferry::core
