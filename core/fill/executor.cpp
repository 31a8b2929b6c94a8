#include "fill/executor.hpp"

#include "fill/expectation.hpp"
#include "fill/tensor_reader.hpp"
#include "kernels/strided_copy.hpp"

namespace ferry::core {
namespace {

// Blocks end on page boundaries and tiles do not, so blocks are written faster.
bool goes_by_tiles(const Segment& segment, const Budget& budget) {
  if (segment.size == 0 || segment.tensor == nullptr || segment.tensor->is_linear()) return false;
  return TensorReader::grain(*segment.tensor) > largest_grain || Tiling{*segment.tensor, budget}.is_needed();
}

class Worker {
 public:
  explicit Worker(Workers& workers)
      : workers_(workers), block_bytes_(workers.budget().block_bytes), reader_(block_bytes_) {}

  void run(const Task& task) {
    if (task.tile) return within_tensor(task.segment->tensor->name, [&] { write_tile(task); });
    // A computation has the memory of this thread's tile for its own.
    if (task.segment->is_computed()) tile_.release();
    if (task.end > task.segment->end()) return write_block(task, task.begin, task.end);
    for (std::uint64_t begin = task.begin; begin < task.end;) {
      const std::uint64_t end = std::min(task.end, task.segment->cut(block_end(begin, block_bytes_)));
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
      const Bytes piece = block.subspan(at - begin, std::min(end, segment->end()) - at);
      if (!piece.empty()) produce(*segment, at - segment->offset, piece);
      at += piece.size();
    }
    task.sink->write(begin, block);
    workers_.advance(block.size());
  }

  void produce(const Segment& segment, std::uint64_t offset, Bytes piece) {
    if (segment.tensor != nullptr) {
      within_tensor(segment.tensor->name,
                    [&] { reader_.read_whole_grains(*segment.tensor, offset, piece, segment.claims); });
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
    std::byte* memory = axes.empty() && !tensor.is_cast() ? task.sink->memory() : nullptr;
    const std::size_t size = element_count(box.extent) * stored_size;
    const Bytes tile =
        memory != nullptr ? Bytes{memory + task.segment->offset + first * stored_size, size} : tile_.get(size);
    reader_.read_box(tensor, box, tile.data(), task.segment->claims);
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
        cast(*segment.tensor, piece, converted.data());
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

Execution::Execution(std::span<const Target> targets, Workers& workers) : targets_(targets), workers_(workers) {
  for (const Target& target : targets) {
    for (Segment& segment : target.segments) {
      if (!segment.is_written) bytes_ += segment.size;
      if (!segment.is_written && segment.tensor != nullptr) expect(*segment.tensor);
      segment.claims.clear();
      segment.is_tiled = goes_by_tiles(segment, workers.budget());
      if (segment.tensor == nullptr || !segment.is_verified) continue;
      verifier_.touch(*segment.tensor);
      if (!segment.is_written && segment.size > 0) claim(segment);
    }
  }
}

// A dense chunk is read exactly once as long as the tensor is read in stretches.
void Execution::claim(Segment& segment) {
  const Tensor& tensor = *segment.tensor;
  if (segment.is_tiled && !Tiling{tensor, workers_.budget()}.is_flat()) return;
  for (std::size_t index = 0; index < tensor.chunks.size(); ++index) {
    const Chunk& chunk = tensor.chunks[index];
    if (!chunk.strides.empty()) continue;
    const std::uint64_t size =
        byte_size(tensor.stored_dtype, chunk.box.extent.empty() ? tensor.shape : chunk.box.extent);
    if (const Verifier::Claim made = verifier_.claim(*chunk.source, chunk.byte_offset, size)) {
      segment.claims.resize(tensor.chunks.size());
      segment.claims[index] = made;
    }
  }
}

void Execution::run(Share share, const Schedule::OnFinished& on_finished) {
  Schedule schedule{targets_, workers_.budget(), bytes_, share, on_finished};
  const std::uint64_t tasks =
      std::max<std::uint64_t>(bytes_ / share.rank_count / workers_.budget().block_bytes / 2, targets_.size() / 16);
  workers_.run(tasks + 1, [&] {
    Worker worker{workers_};
    for (auto task = schedule.next({}); task; task = schedule.next(task)) worker.run(*task);
  });
  verifier_.read_unclaimed(workers_, share);
}

std::vector<Crc32Sum*> Execution::sums() {
  std::vector<Crc32Sum*> all = verifier_.sums();
  for (const Target& target : targets_) {
    for (const Segment& segment : target.segments) {
      if (segment.sum != nullptr) all.push_back(segment.sum);
    }
  }
  return all;
}

void execute(std::span<const Target> targets, Workers& workers) {
  Execution execution{targets, workers};
  execution.run();
  execution.judge();
}

}  // namespace ferry::core
