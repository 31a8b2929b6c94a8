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
    refuse(box.extent.empty() ? "it" : "the region of " + box.text(), " would be filled twice, in whole or in part");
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
    refuse("the region of ", fault->region.text(), fault->boxes.empty() ? " was never filled" : " was filled twice");
  }
}

}  // namespace ferry::core
