#include "read/executor.hpp"

#include "kernels/cast.hpp"
#include "kernels/strided_copy.hpp"
#include "read/tensor_reader.hpp"
#include "read/tiling.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t largest_grain = 16;

/// A range of an output that starts in `segment`, or one tile of that segment.
struct Task {
  Sink* sink;
  const Segment* segment;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::optional<Box> tile = {};
};

std::uint64_t end_of(const Segment& segment) { return segment.offset + segment.size; }
bool is_tiled(const Segment& segment) {
  return segment.size > 0 && segment.tensor != nullptr && !segment.tensor->is_linear();
}
bool is_sequential(const Segment& segment) {
  return segment.size > 0 && segment.tensor != nullptr && segment.tensor->chunks.front().source->is_sequential();
}

/// Writes end on multiples of the block size, so that each fills whole pages.
std::uint64_t block_end(std::uint64_t begin, std::uint64_t block_bytes) {
  return ((begin + largest_grain) / block_bytes + 1) * block_bytes;
}

/// The last place up to `limit` at which the segment can be cut.
std::uint64_t cut(const Segment& segment, std::uint64_t limit) {
  if (limit >= end_of(segment)) return end_of(segment);
  return segment.tensor == nullptr ? limit : limit - (limit - segment.offset) % TensorReader::grain(*segment.tensor);
}

/// Hands out tasks in file order. They are made as they are asked for, so their number costs no memory.
class Schedule {
 public:
  Schedule(std::span<const Target> targets, const Budget& budget) : targets_(targets), budget_(budget) {}

  std::optional<Task> next() {
    const std::lock_guard lock{mutex_};
    while (pending_.empty() || pending_.front().size == 0 || pending_.front().is_written) {
      if (!pending_.empty()) {
        finish_segment();
        continue;
      }
      if (targets_.empty()) return std::nullopt;
      sink_ = targets_.front().sink;
      pending_ = targets_.front().segments;
      targets_ = targets_.subspan(1);
    }
    return is_tiled(pending_.front()) ? next_tile() : next_range();
  }

 private:
  void finish_segment() {
    pending_ = pending_.subspan(1);
    taken_ = 0;
  }

  Task next_tile() {
    if (taken_ == 0) tiling_.emplace(*pending_.front().tensor, budget_);
    Task task{sink_, &pending_.front(), 0, 0, tiling_->at(taken_++)};
    if (taken_ == tiling_->count()) finish_segment();
    return task;
  }

  // Small neighbours share one write. A sequential source is left to one thread.
  Task next_range() {
    Task task{sink_, &pending_.front(), pending_.front().offset + taken_};
    const bool alone = is_sequential(pending_.front());
    const std::uint64_t limit = alone ? end_of(pending_.front()) : block_end(task.begin, budget_.block_bytes);
    for (;;) {
      const Segment& segment = pending_.front();
      task.end = cut(segment, limit);
      taken_ = task.end - segment.offset;
      if (taken_ < segment.size) return task;
      finish_segment();
      if (alone || pending_.empty()) return task;
      if (pending_.front().is_written || is_tiled(pending_.front()) || is_sequential(pending_.front())) return task;
    }
  }

  std::mutex mutex_;
  std::span<const Target> targets_;
  const Budget& budget_;
  Sink* sink_ = nullptr;
  std::span<const Segment> pending_;
  std::uint64_t taken_ = 0;  // Bytes or tiles of the first pending segment.
  std::optional<Tiling> tiling_;
};

class Worker {
 public:
  explicit Worker(Workers& workers)
      : workers_(workers), block_bytes_(workers.budget().block_bytes), reader_(block_bytes_) {}

  void run(const Task& task) {
    if (task.tile) return within_tensor(task.segment->tensor->name, [&] { write_tile(task); });
    if (!is_sequential(*task.segment)) return write_block(task, task.begin, task.end);
    for (std::uint64_t begin = task.begin; begin < task.end;) {
      const std::uint64_t end = cut(*task.segment, block_end(begin, block_bytes_));
      write_block(task, begin, end);
      begin = end;
    }
  }

 private:
  void write_block(const Task& task, std::uint64_t begin, std::uint64_t end) {
    std::byte* in_place = task.sink->memory();
    const Bytes block = in_place != nullptr ? Bytes{in_place + begin, end - begin} : block_.get(end - begin);
    const Segment* segment = task.segment;
    for (std::uint64_t at = begin; at < end; ++segment) {
      const Bytes piece = block.subspan(at - begin, std::min(end, end_of(*segment)) - at);
      if (!piece.empty()) produce(*segment, at - segment->offset, piece);
      at += piece.size();
    }
    task.sink->write(begin, block);
    workers_.advance(block.size());
  }

  void produce(const Segment& segment, std::uint64_t offset, Bytes piece) {
    if (segment.tensor != nullptr) {
      within_tensor(segment.tensor->name, [&] { reader_.read_linear(*segment.tensor, offset, piece, segment.claim); });
      if (segment.sum != nullptr) segment.sum->add(piece, segment.size - offset - piece.size());
    } else if (segment.bytes.empty()) {
      std::memset(piece.data(), 0, piece.size());
    } else {
      std::memcpy(piece.data(), segment.bytes.data() + offset, piece.size());
    }
  }

  void write_tile(const Task& task) {
    const Tensor& tensor = *task.segment->tensor;
    const Box& box = *task.tile;
    const std::uint64_t stored_size = tensor.stored_dtype.block_bytes;
    const Bytes tile = tile_.get(element_count(box.extent) * stored_size);
    reader_.read_box(tensor, box, tile.data());

    const Shape in_strides = dense_strides(box.extent);
    const Shape out_strides = dense_strides(tensor.in_blocks(tensor.shape));
    std::vector<Axis> axes;
    std::uint64_t first = 0;
    for (std::size_t axis = 0; axis < box.extent.size(); ++axis) {
      axes.push_back({box.extent[axis], in_strides[axis], out_strides[axis]});
      first += box.origin[axis] * out_strides[axis];
    }
    axes = simplified(std::move(axes));
    std::uint64_t run = 1;
    if (!axes.empty() && axes.back().out_step == 1) {
      run = axes.back().extent;
      axes.pop_back();
    }
    for_each_index(axes, 0, first, [&](std::uint64_t from, std::uint64_t to) {
      write_run(task, tile.subspan(from * stored_size, run * stored_size), to * tensor.dtype.block_bytes);
    });
  }

  void write_run(const Task& task, ConstBytes stored, std::uint64_t offset) {
    const Segment& segment = *task.segment;
    const Dtype& from = segment.tensor->stored_dtype;
    const Dtype& to = segment.tensor->dtype;
    while (!stored.empty()) {
      const std::uint64_t room = block_end(segment.offset + offset, block_bytes_) - segment.offset - offset;
      const std::size_t count =
          std::min(stored.size() / from.block_bytes, std::max<std::size_t>(room / to.block_bytes, 1));
      ConstBytes piece = stored.first(count * from.block_bytes);
      stored = stored.subspan(piece.size());
      if (from != to) {
        const Bytes converted = block_.get(count * to.block_bytes);
        cast(from, to, piece, converted.data());
        piece = converted;
      }
      if (segment.sum != nullptr) segment.sum->add(piece, segment.size - offset - piece.size());
      task.sink->write(segment.offset + offset, piece);
      workers_.advance(piece.size());
      offset += piece.size();
    }
  }

  Workers& workers_;
  std::size_t block_bytes_;
  TensorReader reader_;
  Scratch block_;
  Scratch tile_;
};

}  // namespace

void execute(std::span<const Target> targets, Workers& workers) {
  Verifier verifier;
  std::uint64_t bytes = 0;
  for (const Target& target : targets) {
    for (Segment& segment : target.segments) {
      bytes += segment.size;
      if (segment.tensor == nullptr) continue;
      const Tensor& tensor = *segment.tensor;
      verifier.touch(tensor);
      if (segment.is_written || !tensor.is_linear()) continue;
      const Chunk& chunk = tensor.chunks.front();
      segment.claim = verifier.claim(*chunk.source, chunk.byte_offset, byte_size(tensor.stored_dtype, tensor.shape));
    }
  }
  Schedule schedule{targets, workers.budget()};
  workers.run(bytes / workers.budget().block_bytes / 2 + 1, [&] {
    Worker worker{workers};
    while (const auto task = schedule.next()) worker.run(*task);
  });
  verifier.conclude(workers);
}

}  // namespace ferry::core
