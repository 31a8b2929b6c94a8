#include "read/pass.hpp"

#include "fill/expectation.hpp"

namespace ferry::core {

Pass::Pass(const Tensor& tensor, Verifier& verifier) : tensor_(&tensor) {
  verifier.touch(tensor);
  expect(tensor);
  if (!tensor.is_linear()) return;
  const Chunk& chunk = tensor.chunks.front();
  claim_ = verifier.claim(*chunk.source, chunk.byte_offset, byte_size(tensor.stored_dtype, tensor.shape));
}

// One block of a transposed tensor would be gathered in crumbs.
std::uint64_t Pass::stretch_bytes(const Budget& budget) const {
  return tensor_->is_linear() ? budget.block_bytes : std::max(budget.tile_bytes / 2, budget.block_bytes);
}

void Pass::read(TensorReader& reader, std::uint64_t offset, Bytes out) const {
  within_tensor(tensor_->name, [&] {
    if (tensor_->is_linear()) return reader.read_linear(*tensor_, offset, out, claim_);
    reader.read(*tensor_, offset, out);
  });
}

void require_proportionate(const Checkpoint& checkpoint, Ties ties) {
  std::uint64_t total = 0;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.has_data && (ties == Ties::repeated || tensor.tied_to == FERRY_NO_TENSOR))
      total = checked_add(total, tensor.byte_size());
  }
  checkpoint.context().limits.check_expansion(total, checkpoint.arena().input_bytes());
}

}  // namespace ferry::core
