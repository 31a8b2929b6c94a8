#include "writer/scatter.hpp"

#include "fill/tensor_reader.hpp"
#include "kernels/strided_copy.hpp"

namespace ferry::core {
namespace {

/// A box as stretches of the dense tensor that all have one length. All in blocks.
class Runs {
 public:
  Runs(const Tensor& tensor, const Box& box) {
    if (box.extent.empty()) {
      length_ = count_ = tensor.byte_size() / tensor.dtype.block_bytes;
      return;
    }
    const Shape origin = tensor.in_blocks(box.origin);
    const Shape extent = tensor.in_blocks(box.extent);
    const Shape in_strides = dense_strides(extent);
    const Shape out_strides = dense_strides(tensor.in_blocks(tensor.shape));
    for (std::size_t axis = 0; axis < extent.size(); ++axis) {
      axes_.push_back({extent[axis], in_strides[axis], out_strides[axis]});
      first_ += origin[axis] * out_strides[axis];
    }
    axes_ = simplified(std::move(axes_));
    if (!axes_.empty() && axes_.back().out_step == 1) {
      length_ = axes_.back().extent;
      axes_.pop_back();
    }
    count_ = element_count(extent);
  }

  /// The blocks of the box.
  std::uint64_t count() const { return count_; }
  /// How many of them lie in a row from this one on.
  std::uint64_t rest_of_run(std::uint64_t block) const { return length_ - block % length_; }
  /// Its place in the tensor.
  std::uint64_t place_of(std::uint64_t block) const {
    std::uint64_t place = first_ + block % length_;
    for (const Axis& axis : axes_) place += block / axis.in_step % axis.extent * axis.out_step;
    return place;
  }

 private:
  std::vector<Axis> axes_;
  std::uint64_t first_ = 0;
  std::uint64_t length_ = 1;
  std::uint64_t count_ = 0;
};

void write_runs(const Runs& runs, std::uint64_t block, ConstBytes bytes, const Place& place) {
  const std::uint64_t block_bytes = place.tensor->dtype.block_bytes;
  const std::uint64_t size = place.tensor->byte_size();
  while (!bytes.empty()) {
    const ConstBytes piece = bytes.first(std::min(bytes.size(), runs.rest_of_run(block) * block_bytes));
    const std::uint64_t offset = runs.place_of(block) * block_bytes;
    if (place.sum != nullptr) place.sum->add(piece, size - offset - piece.size());
    place.sink->write(place.offset + offset, piece);
    block += piece.size() / block_bytes;
    bytes = bytes.subspan(piece.size());
  }
}

}  // namespace

void scatter(const Tensor& tensor, const Box& box, const FunctionSource::Read& read, std::span<const Place> places,
             Workers& workers) {
  const Runs runs{tensor, box};
  const std::uint64_t block_bytes = tensor.dtype.block_bytes;
  const std::uint64_t step = std::max<std::uint64_t>(workers.budget().block_bytes / block_bytes, 1);
  std::atomic<std::uint64_t> next = 0;
  workers.run(runs.count() / step / 2 + 1, [&] {
    Scratch given;
    Scratch converted;
    for (std::uint64_t first = next.fetch_add(step); first < runs.count(); first = next.fetch_add(step)) {
      const std::uint64_t count = std::min(step, runs.count() - first);
      const Bytes values = given.get(count * block_bytes);
      read(first * block_bytes, values);
      for (const Place& place : places) {
        const Bytes bytes = place.tensor->is_cast() ? converted.get(count * place.tensor->dtype.block_bytes) : values;
        if (place.tensor->is_cast()) cast(*place.tensor, values, bytes.data());
        write_runs(runs, first, bytes, place);
      }
      workers.advance(values.size());
    }
  });
}

}  // namespace ferry::core
