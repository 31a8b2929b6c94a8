#include "fill/tensor_reader.hpp"

#include "fill/expectation.hpp"
#include "fill/gather.hpp"
#include "io/plain_sources.hpp"
#include "kernels/cast.hpp"
#include "kernels/fix_up.hpp"
#include "model/refusal.hpp"

namespace ferry::core {
namespace {

/// Whether its dense bytes are one run of its source.
bool is_as_stored(const Tensor& tensor) {
  return tensor.is_linear() && !tensor.is_cast() && tensor.chunks[0].flags == 0;
}

class TensorSource final : public FunctionSource {
 public:
  TensorSource(Arena& arena, Tensor tensor, std::vector<const Source*> inputs)
      : FunctionSource(arena, tensor.byte_size(), {}, std::move(inputs)),
        tensor_(std::move(tensor)),
        is_as_stored_(is_as_stored(tensor_)),
        block_bytes_(arena.context().budget.block_bytes) {}

  void expect(std::uint64_t /*offset*/, std::uint64_t count) const override {
    if (count == size()) core::expect(tensor_);
  }

 private:
  // It keeps nothing that it reads, so the checks for a changed file may wait.
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    if (is_as_stored_) return tensor_.chunks.front().source->read(tensor_.chunks.front().byte_offset + offset, buffer);
    TensorReader{block_bytes_}.read(tensor_, offset, buffer);
  }

  Tensor tensor_;
  bool is_as_stored_;
  std::size_t block_bytes_;
};

}  // namespace

Bytes Scratch::get(std::size_t size) {
  constexpr std::size_t cache_line = 64;
  if (size > capacity_) {
    memory_.reset();
    memory_ = std::make_unique_for_overwrite<std::byte[]>(size + cache_line);
    capacity_ = size;
  }
  return {memory_.get() + padding_to(reinterpret_cast<std::uintptr_t>(memory_.get()), cache_line), size};
}

std::uint64_t TensorReader::grain(const Tensor& tensor) { return is_as_stored(tensor) ? 1 : tensor.dtype.block_bytes; }

template <class ReadStored>
void TensorReader::read_and_cast(const Tensor& tensor, std::uint64_t offset, Bytes out, const ReadStored& read_stored) {
  if (!tensor.is_cast()) return read_stored(offset, out);
  const std::size_t stored_size = tensor.stored_dtype.block_bytes;
  const std::size_t size = tensor.dtype.block_bytes;
  for (std::uint64_t element = offset / size; !out.empty();) {
    const std::size_t count = std::min(out.size() / size, block_bytes_ / stored_size);
    const Bytes stored = before_cast_.get(count * stored_size);
    read_stored(element * stored_size, stored);
    cast(tensor, stored, out.data());
    out = out.subspan(count * size);
    element += count;
  }
}

void TensorReader::read_linear(const Tensor& tensor, std::uint64_t offset, Bytes out, const Verifier::Claim& claim) {
  const Chunk& chunk = tensor.chunks.front();
  if (tensor.dtype == dtype::bf16 && tensor.stored_dtype == dtype::f32 && chunk.flags == 0 && !claim &&
      chunk.source->try_read_as_bf16(chunk.byte_offset + 2 * offset, out))
    return;
  read_and_cast(tensor, offset, out, [&](std::uint64_t stored_offset, Bytes stored) {
    chunk.source->read(chunk.byte_offset + stored_offset, stored);
    claim.show(stored_offset, stored);
    fix_up(tensor.stored_dtype, chunk.flags, stored);
  });
}

void TensorReader::read_box(const Tensor& tensor, const Box& box, std::byte* out,
                            std::span<const Verifier::Claim> claims) {
  const std::uint64_t element = tensor.stored_dtype.block_bytes;
  const Shape out_strides = dense_strides(box.extent);
  Box in_elements = box;
  in_elements.origin.back() *= tensor.stored_dtype.block_elements;
  in_elements.extent.back() *= tensor.stored_dtype.block_elements;
  tensor.chunks.for_each_in(in_elements, [&](std::size_t index) {
    const Chunk& chunk = tensor.chunks[index];
    const Box held = tensor.block_box(chunk);
    const Shape strides = chunk.strides.empty() ? dense_strides(held.extent) : chunk.strides;
    std::vector<Axis> axes(strides.size());
    std::uint64_t in_offset = chunk.byte_offset;
    std::uint64_t out_offset = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      const std::uint64_t begin = std::max(box.origin[axis], held.origin[axis]);
      const std::uint64_t end = std::min(box.origin[axis] + box.extent[axis], held.origin[axis] + held.extent[axis]);
      axes[axis] = {end - begin, strides[axis] * element, out_strides[axis] * element};
      in_offset += (begin - held.origin[axis]) * axes[axis].in_step;
      out_offset += (begin - box.origin[axis]) * axes[axis].out_step;
    }
    const Verifier::Claim claim = claims.empty() ? Verifier::Claim{} : claims[index];
    const Bytes scratch = gathered_.get(block_bytes_);
    if (!claim || chunk.strides.empty())
      return gather(chunk, tensor.stored_dtype, std::move(axes), in_offset, out + out_offset, scratch, claim);
    // Of the strided chunks, only the transposed ones have claims.
    if (const std::size_t along_row = axes.size() - 2; box.origin[along_row] <= held.origin[along_row])
      return gather_transposed(chunk, tensor.stored_dtype, std::move(axes), in_offset, out + out_offset, scratch,
                               claim);
    gather(chunk, tensor.stored_dtype, std::move(axes), in_offset, out + out_offset, scratch, {});
  });
}

// A flat range is a few boxes: the rest of a row, the rest of a plane, whole planes, and back down.
void TensorReader::read_stored_blocks(const Tensor& tensor, std::uint64_t first, std::uint64_t count, std::byte* out,
                                      std::span<const Verifier::Claim> claims) {
  const Shape shape = tensor.in_blocks(tensor.shape);
  const Shape strides = dense_strides(shape);
  while (count > 0) {
    Box box{Shape(shape.size()), shape};
    for (std::size_t axis = 0;; ++axis) {
      box.origin[axis] = first / strides[axis] % shape[axis];
      const bool fits = first % strides[axis] == 0 && count >= strides[axis];
      box.extent[axis] = fits ? std::min(count / strides[axis], shape[axis] - box.origin[axis]) : 1;
      if (fits) break;
    }
    read_box(tensor, box, out, claims);
    const std::uint64_t taken = element_count(box.extent);
    first += taken;
    count -= taken;
    out += taken * tensor.stored_dtype.block_bytes;
  }
}

void TensorReader::read_whole_grains(const Tensor& tensor, std::uint64_t offset, Bytes out,
                                     std::span<const Verifier::Claim> claims) {
  if (tensor.is_linear()) return read_linear(tensor, offset, out, claims.empty() ? Verifier::Claim{} : claims.front());
  const std::uint64_t size = tensor.stored_dtype.block_bytes;
  read_and_cast(tensor, offset, out, [&](std::uint64_t stored_offset, Bytes stored) {
    read_stored_blocks(tensor, stored_offset / size, stored.size() / size, stored.data(), claims);
  });
}

void TensorReader::read(const Tensor& tensor, std::uint64_t offset, Bytes out) {
  const std::uint64_t size = grain(tensor);
  while (!out.empty()) {
    const std::uint64_t lead = offset % size;
    std::size_t count = out.size() / size * size;
    if (lead == 0 && count > 0) {
      read_whole_grains(tensor, offset, out.first(count));
    } else {
      std::vector<std::byte> one(size);
      read_whole_grains(tensor, offset - lead, one);
      count = std::min(out.size(), size - lead);
      std::memcpy(out.data(), one.data() + lead, count);
    }
    offset += count;
    out = out.subspan(count);
  }
}

std::unique_ptr<Source> make_tensor_source(Arena& arena, const Tensor& tensor) {
  require_data(tensor);
  std::vector<const Source*> inputs;
  for (const Chunk& chunk : tensor.chunks) inputs.push_back(chunk.source);
  return std::make_unique<TensorSource>(arena, tensor, std::move(inputs));
}

void cast(const Tensor& tensor, ConstBytes stored, std::byte* out) {
  cast(tensor.stored_dtype, tensor.dtype, stored, out, tensor.on_overflow);
}

void require_data(const Tensor& tensor) {
  require_not_refused(tensor);
  if (tensor.has_data) return;
  throw Error(Errc::unsupported, concat("tensor ", quote(tensor.name), " is a meta tensor: it was saved without data"),
              "save the model again with its weights loaded, or pick a part that has them with --root");
}

}  // namespace ferry::core
