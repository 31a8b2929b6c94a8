// Load plans: boxes of tensors into a caller's memory.
#pragma once

#include "fill/workers.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

struct BoxRead {
  const Tensor* tensor;
  Box box = {};       ///< Empty for the whole tensor.
  Bytes memory = {};  ///< With no data, the hooks choose.
};

struct ReadHooks {
  std::function<void*(std::size_t read, std::uint64_t size)> choose = {};
  std::function<void(std::size_t read, void* data)> commit = {};
};

/// The box as a tensor, once it is known to have data and a sane size.
Tensor readable_slice(const Checkpoint& checkpoint, const Tensor& tensor, const Box& box);

/// In parallel and in file order. A checksummed range that a box touches is verified whole, the first time.
void read_boxes(const Checkpoint& checkpoint, std::span<const BoxRead> reads, Workers& workers,
                const ReadHooks& hooks = {});

/// As JSON: the stored pieces that each read needs.
std::string describe_reads(std::span<const BoxRead> reads);

/// Visits each value of the tree that holds no tensor, under its dotted name. Dicts are entered.
void for_each_plain_value(const Value& tree, const std::function<void(const std::string&, const Value&)>& visit);

}  // namespace ferry::core
