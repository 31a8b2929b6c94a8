// The one header that a C++ transform includes: all of plugin.hpp, with View and Tiled.
#pragma once

#include <map>

#include "ferry/plugin.hpp"
#include "ferry/tiled.hpp"
#include "ferry/view.hpp"

namespace ferry {

/// Describes the input with new values for some of its F64, F32, F16 and BF16 tensors, and returns whether any got
/// them. `change(tensor, floats)` gives a Tiled that computes F32, or null to leave the tensor as it is. The result is
/// rounded to the tensor's dtype. Names that are tied and all get a Tiled stay tied, and share the first one.
template <class Change>
bool change_floats(const CheckpointView& input, Catalog& catalog, const Change& change) {
  std::map<std::size_t, Source> computed;  // By the first name of each tie.
  for (std::size_t index = 0; index < input.size(); ++index) {
    const TensorInfo tensor = input.tensor(index);
    std::unique_ptr<Tiled> tiled;
    if (is_castable(tensor.dtype) && tensor.has_data && tensor.byte_size > 0)
      tiled = change(tensor, Floats{input, index});
    if (!tiled) {
      catalog.copy_tensor(input, index);
      continue;
    }
    Source& values = computed[tensor.tied_to.value_or(index)];
    if (!values) values = compute_tiles(catalog, dtype::f32, element_count(tensor.shape), std::move(tiled));
    const std::size_t added = catalog.add_tensor({tensor.name, dtype::f32, tensor.shape, tensor.location});
    catalog.add_chunk(added, {values});
    catalog.round_tensor(added, tensor.dtype);
    catalog.derive(added, index, FERRY_ACTION_TRANSFORMED);
  }
  return !computed.empty();
}

}  // namespace ferry
