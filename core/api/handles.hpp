// From the C side's opaque handles to the classes behind them.
#pragma once

#include "context/abi.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

/// Each handle type is the empty base of one class.
template <class Class, class Handle>
Class& behind(Handle* handle) {
  return static_cast<Class&>(required(handle, "a handle"));
}

inline ferry_tensor described(const Tensor& tensor) {
  return {sizeof(ferry_tensor),
          (tensor.has_data ? 0U : unsigned{FERRY_TENSOR_NO_DATA}) |
              (tensor.is_cast() ? unsigned{FERRY_TENSOR_CAST} : 0U) |
              (!tensor.chunks.empty() && tensor.chunks[0].source->is_computed() ? unsigned{FERRY_TENSOR_COMPUTED} : 0U),
          to_c(tensor.name),
          to_c(tensor.dtype),
          tensor.shape.size(),
          tensor.shape.data(),
          to_c(tensor.location),
          tensor.byte_size(),
          tensor.tied_to,
          tensor.is_cast() ? 0 : tensor.chunks.size(),
          to_c(tensor.made_from)};
}

}  // namespace ferry::core
