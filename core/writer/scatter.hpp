// Writing a box of a tensor from a caller's memory to where the whole tensor belongs.
#pragma once

#include "fill/workers.hpp"
#include "io/digest.hpp"
#include "io/plain_sources.hpp"
#include "io/sink.hpp"
#include "model/tensor.hpp"

namespace ferry::core {

/// Room for all of a tensor, dense.
struct Place {
  Sink* sink;
  std::uint64_t offset;
  const Tensor* tensor;     ///< As it is written there, with any cast.
  Crc32Sum* sum = nullptr;  ///< Receives the bytes as written.
};

/// `read` gives the box's dense values. An empty `box` means all of the tensor.
void scatter(const Tensor& tensor, const Box& box, const FunctionSource::Read& read, std::span<const Place> places,
             Workers& workers);

}  // namespace ferry::core
