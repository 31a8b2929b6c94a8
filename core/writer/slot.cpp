#include "writer/slot.hpp"

#include "model/coverage.hpp"

namespace ferry::core {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(Errc::invalid_argument, concat(parts...));
}

}  // namespace

void require_size(const Dtype& type, const Shape& shape, std::uint64_t size) {
  if (const std::uint64_t needed = byte_size(type, shape); size != needed)
    refuse(type.name, shape_text(shape), " has ", needed, " bytes, but the data ", size);
}

Box Slot::check(Box box, std::uint64_t size) const {
  if (is_appended) refuse("it was appended, so it is filled already");
  if (!box.extent.empty()) {
    if (box.extent.size() != tensor->shape.size())
      refuse("a box of ", box.text(), " does not have the rank of ", shape_text(tensor->shape));
    try {
      tensor->require_inside(box);
      if (box.extent == tensor->shape) return check({}, size);
      for (const Shape& elements : {box.origin, box.extent, tensor->shape}) tensor->in_blocks(elements);
    } catch (const Error& error) {
      // The box is the caller's, so a fault in it is no file's.
      refuse(error.message());
    }
  }
  const Shape& extent = box.extent.empty() ? tensor->shape : box.extent;
  require_size(tensor->dtype, extent, size);
  if (element_count(extent) > element_count(tensor->shape) - claimed_elements)
    refuse(box.extent.empty() ? "it" : box.as_region(), " would be filled twice, in whole or in part");
  return box;
}

void Slot::claim(const Box& box) {
  if (!box.extent.empty()) claimed_boxes.push_back(box);
  claimed_elements += element_count(box.extent.empty() ? tensor->shape : box.extent);
}

void Slot::require_filled() const {
  if (claimed_boxes.empty()) {
    if (claimed_elements < element_count(tensor->shape)) refuse("it was declared but never filled");
  } else if (const auto fault = find_coverage_fault(tensor->shape, claimed_boxes)) {
    refuse(fault->region.as_region(), fault->boxes.empty() ? " was never filled" : " was filled twice");
  }
}

Slot& Slots::add(Tensor& tensor, Arena& arena, const Read& read) {
  Slot& slot = all_.emplace_back();
  slot.tensor = &tensor;
  const Source& source = arena.make_input<FunctionSource>(
      tensor.byte_size(), [read, &slot](std::uint64_t offset, Bytes buffer) { read(slot, offset, buffer); });
  tensor.add_chunk({&source});
  of_source_.emplace(&source, &slot);
  return slot;
}

std::vector<Slot*> Slots::behind(const Segment& segment) const {
  if (segment.tensor == nullptr) return {};
  std::vector<const Source*> sources;
  for (const Chunk& chunk : segment.tensor->chunks) sources.push_back(chunk.source);
  std::vector<Slot*> slots;
  while (!sources.empty()) {
    const Source* source = sources.back();
    sources.pop_back();
    if (const auto found = of_source_.find(source); found != of_source_.end()) slots.push_back(found->second);
    for (const Source* input : source->inputs()) sources.push_back(input);
  }
  return slots;
}

Slot* Slots::copied_by(const Segment& segment) const {
  if (segment.tensor == nullptr || !segment.tensor->is_linear()) return nullptr;
  const Chunk& chunk = segment.tensor->chunks[0];
  const auto found = of_source_.find(chunk.source);
  const bool is_all = byte_size(segment.tensor->stored_dtype, segment.tensor->shape) == chunk.source->size();
  return found != of_source_.end() && chunk.flags == 0 && is_all ? found->second : nullptr;
}

}  // namespace ferry::core
