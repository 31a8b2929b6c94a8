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

/// A file that has a piece next to the region, which tells the user which rank is missing.
std::string file_beside(const Chunks& chunks, Box region) {
  for (std::size_t axis = 0; axis < region.extent.size(); ++axis) {
    const std::uint64_t below = std::min<std::uint64_t>(region.origin[axis], 1);
    region.origin[axis] -= below;
    region.extent[axis] += below + 1;
  }
  const auto found =
      std::find_if(chunks.begin(), chunks.end(), [&](const Chunk& chunk) { return chunk.box.meets(region); });
  return found == chunks.end() ? "" : found->source->file_name();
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
    require_inside(chunk.box);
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

void Tensor::require_inside(const Box& box) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (box.origin[axis] > shape[axis] || box.extent[axis] > shape[axis] - box.origin[axis])
      malformed("a piece of ", box.text(), " reaches outside the shape ", shape_text(shape));
  }
}

void Tensor::conclude() {
  if (!has_data || element_count(shape) == 0 || (chunks.size() == 1 && chunks[0].box.extent.empty())) return;
  std::vector<Box> boxes;
  boxes.reserve(chunks.size());
  for (const Chunk& chunk : chunks) boxes.push_back(chunk.box.extent.empty() ? Box::all_of(shape) : chunk.box);
  const auto fault = find_coverage_fault(shape, boxes);
  if (!fault) return chunks.build_index();
  const std::string region = fault->region.as_region();
  if (fault->boxes.empty()) {
    const std::string neighbour = file_beside(chunks, fault->region);
    throw Error(Errc::malformed,
                concat(region, " is missing: no piece covers it",
                       neighbour.empty() ? "" : ", next to one in " + quote(neighbour)),
                "check that every rank's file is there");
  }
  malformed("pieces in ", quote(chunks[fault->boxes[0]].source->file_name()), " and ",
            quote(chunks[fault->boxes[1]].source->file_name()), " overlap in ", region);
}

Tensor Tensor::slice(const Box& box) const {
  if (box.extent.empty()) return *this;
  require_inside(box);
  if (box.extent == shape) return *this;
  Tensor part{name, dtype, stored_dtype, box.extent, location, has_data, on_overflow};
  if (element_count(box.extent) == 0) return part;
  chunks.for_each_in(box, [&](std::size_t index) {
    const Chunk& chunk = chunks[index];
    const Box held = block_box(chunk);
    Chunk cut{chunk.source, chunk.byte_offset, chunk.flags, chunk.box.extent.empty() ? box : chunk.box.shared_with(box),
              block_strides(chunk)};
    const Shape first = in_blocks(cut.box.origin);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      cut.byte_offset += (first[axis] - held.origin[axis]) * cut.strides[axis] * stored_dtype.block_bytes;
      cut.box.origin[axis] -= box.origin[axis];
    }
    part.add_chunk(std::move(cut));
  });
  part.chunks.build_index();
  return part;
}

void Tensor::blank(Arena& arena) {
  const auto zeros = [](std::uint64_t /*offset*/, Bytes buffer) { std::memset(buffer.data(), 0, buffer.size()); };
  if (!has_data) location = {};
  has_data = true;
  stored_dtype = dtype;
  former_tie = 0;
  error = nullptr;
  chunks = {};
  add_chunk({&arena.make_input<FunctionSource>(byte_size(), zeros)});
}

Box box_of(const Tensor& tensor, const std::uint64_t* origin, const std::uint64_t* extent) {
  if ((origin == nullptr) != (extent == nullptr))
    throw Error(Errc::invalid_argument, "a box needs both its origin and its extent");
  if (origin == nullptr) return {};
  return {{origin, origin + tensor.shape.size()}, {extent, extent + tensor.shape.size()}};
}

}  // namespace ferry::core
