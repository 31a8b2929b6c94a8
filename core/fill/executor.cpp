#include "fill/executor.hpp"

#include "fill/block_writer.hpp"
#include "fill/expectation.hpp"
#include "fill/gather.hpp"
#include "fill/tensor_reader.hpp"
#include "kernels/strided_copy.hpp"
#include "os/memory.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t least_bytes_for_a_turn = 4 << 20;

// Blocks end on page boundaries and tiles do not, so blocks are written faster.
bool goes_by_tiles(const Segment& segment, const Budget& budget) {
  if (segment.size == 0 || segment.tensor == nullptr || segment.tensor->is_linear()) return false;
  return TensorReader::grain(*segment.tensor) > largest_grain || Tiling{*segment.tensor, budget}.is_needed();
}

/// Where nothing is computed, the tiles also get the memory that is set aside to cache computed ones.
Budget budget_for(std::span<const Target> targets, Budget budget) {
  const auto is_computed = [](const Chunk& chunk) { return chunk.source->is_computed(); };
  for (const Target& target : targets) {
    for (const Segment& segment : target.segments) {
      const Tensor* tensor = segment.tensor;
      if (tensor != nullptr && std::any_of(tensor->chunks.begin(), tensor->chunks.end(), is_computed)) return budget;
    }
  }
  budget.tile_bytes += std::min<std::uint64_t>(budget.cache_bytes() / budget.threads, budget.tile_bytes / 2);
  return budget;
}

class Worker {
 public:
  Worker(Workers& workers, std::mutex& writing_tile)
      : workers_(workers),
        writing_tile_(writing_tile),
        block_bytes_(workers.budget().block_bytes),
        reader_(block_bytes_),
        blocks_(workers) {}

  /// A task counts as done only once its blocks are written, since a resumed run trusts that.
  void run_all(Schedule& schedule) {
    std::vector<std::size_t> unreported;
    for (;;) {
      const bool is_written = blocks_.is_flushed();
      const auto task = schedule.next(std::span{unreported}.first(is_written ? unreported.size() : 0));
      if (is_written) unreported.clear();
      if (task) {
        run(*task);
        unreported.push_back(task->ordinal);
      } else if (is_written) {
        return;
      } else {
        blocks_.flush();
      }
    }
  }

 private:
  void run(const Task& task) {
    if (task.group != nullptr || task.tile) blocks_.flush();
    if (task.group != nullptr) return write_bands(task);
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

  void write_block(const Task& task, std::uint64_t begin, std::uint64_t end) {
    std::byte* in_place = task.sink->memory();
    const Bytes block = in_place != nullptr ? Bytes{in_place + begin, end - begin} : blocks_.memory(end - begin);
    const Segment* segment = task.segment;
    for (std::uint64_t at = begin; at < end; ++segment) {
      const Bytes piece = block.subspan(at - begin, std::min(end, segment->end()) - at);
      if (!piece.empty()) produce(*segment, at - segment->offset, piece);
      at += piece.size();
    }
    blocks_.write(*task.sink, begin, block);
  }

  void produce(const Segment& segment, std::uint64_t offset, Bytes piece) {
    if (segment.tensor != nullptr) {
      within_tensor(segment.tensor->name,
                    [&] { reader_.read_whole_grains(*segment.tensor, offset, piece, segment.claims()); });
      if (segment.sum != nullptr) segment.sum->add(piece, segment.size - offset - piece.size());
    } else if (segment.bytes.empty()) {
      std::memset(piece.data(), 0, piece.size());
    } else {
      std::memcpy(piece.data(), segment.bytes.data() + offset, piece.size());
    }
  }

  // A tile is walked across its rows, which with small pages would miss the TLB at every step.
  Bytes tile_memory(std::size_t size) {
    const Bytes memory = tile_.get(size);
    os::prefer_huge_pages(memory);
    return memory;
  }

  // A file takes one write at a time. Threads that write their tiles together spin on its lock, finish together, and
  // meet again at the next tile. Taking turns puts them out of step, so that one gathers while another writes:
  //
  //   thread 1   gather | write  | gather | write  |
  //   thread 2   gather | ...... | write  | gather | write
  //
  // A cast or a CRC on the way out is work that threads can do side by side.
  static bool takes_turns(const Task& task) {
    const Segment& segment = *task.segment;
    return task.weight() >= least_bytes_for_a_turn && !segment.tensor->is_cast() && segment.sum == nullptr &&
           dynamic_cast<const FileSink*>(task.sink) != nullptr;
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
        memory != nullptr ? Bytes{memory + task.segment->offset + first * stored_size, size} : tile_memory(size);
    reader_.read_box(tensor, box, tile.data(), task.segment->claims());
    std::unique_lock turn{writing_tile_, std::defer_lock};
    if (takes_turns(task)) turn.lock();
    for_each_index(axes, 0, first, [&](std::uint64_t from, std::uint64_t to) {
      write_run(*task.sink, *task.segment, tile.subspan(from * stored_size, run * stored_size),
                to * tensor.dtype.block_bytes);
    });
  }

  void write_bands(const Task& task) {
    const auto write = [this](const ColumnGroup::View& view, std::uint64_t first, ConstBytes stored) {
      const Tensor& tensor = *view.segment->tensor;
      within_tensor(tensor.name,
                    [&] { write_run(*view.sink, *view.segment, stored, first * tensor.dtype.block_bytes); });
    };
    for (std::uint64_t band = task.begin; band < task.end; ++band)
      task.group->read_band(band, tile_memory(task.group->memory_bytes()), write);
  }

  void write_run(Sink& sink, const Segment& segment, ConstBytes stored, std::uint64_t offset) {
    const Dtype& from = segment.tensor->stored_dtype;
    const Dtype& to = segment.tensor->dtype;
    while (!stored.empty()) {
      const std::uint64_t room = block_end(segment.offset + offset, block_bytes_) - segment.offset - offset;
      const std::size_t count =
          std::min(stored.size() / from.block_bytes, std::max<std::size_t>(room / to.block_bytes, 1));
      ConstBytes piece = stored.first(count * from.block_bytes);
      stored = stored.subspan(piece.size());
      if (from != to) {
        const Bytes converted = blocks_.memory(count * to.block_bytes);
        cast(*segment.tensor, piece, converted.data());
        piece = converted;
      }
      if (segment.sum != nullptr) segment.sum->add(piece, segment.size - offset - piece.size());
      sink.write(segment.offset + offset, piece);
      workers_.advance(piece.size());
      offset += piece.size();
    }
  }

  Workers& workers_;
  std::mutex& writing_tile_;
  std::size_t block_bytes_;
  TensorReader reader_;
  BlockWriter blocks_;
  Scratch tile_;
};

}  // namespace

Execution::Execution(std::span<const Target> targets, Workers& workers)
    : targets_(targets), workers_(workers), budget_(budget_for(targets, workers.budget())) {
  for (const Target& target : targets) {
    for (Segment& segment : target.segments) {
      if (!segment.is_written) bytes_ += segment.size;
      if (!segment.is_written && segment.tensor != nullptr) expect(*segment.tensor);
      segment.first_claim = nullptr;
      segment.way = goes_by_tiles(segment, budget_) ? Segment::Way::by_tiles : Segment::Way::by_blocks;
    }
  }
  groups_ = group_columns(targets, workers.budget());
  for (const Target& target : targets) {
    for (Segment& segment : target.segments) {
      if (segment.tensor == nullptr || !segment.is_verified) continue;
      verifier_.touch(*segment.tensor);
      if (!segment.is_written && segment.size > 0 && segment.way != Segment::Way::with_group) claim(segment);
    }
  }
}

// A dense chunk is read exactly once as long as the tensor is read in stretches. A transposed one is shown once by
// whichever boxes it is read in.
void Execution::claim(Segment& segment) {
  const Tensor& tensor = *segment.tensor;
  const bool goes_in_stretches = segment.way == Segment::Way::by_blocks || Tiling{tensor, budget_}.is_flat();
  std::vector<Verifier::Claim> claims;
  for (std::size_t index = 0; index < tensor.chunks.size(); ++index) {
    const Chunk& chunk = tensor.chunks[index];
    if (chunk.strides.empty() ? !goes_in_stretches : !can_show_transposed(tensor, chunk, budget_.block_bytes)) continue;
    const std::uint64_t size =
        byte_size(tensor.stored_dtype, chunk.box.extent.empty() ? tensor.shape : chunk.box.extent);
    if (const Verifier::Claim made = verifier_.claim(*chunk.source, chunk.byte_offset, size)) {
      claims.resize(tensor.chunks.size());
      claims[index] = made;
    }
  }
  if (!claims.empty()) segment.first_claim = claims_.emplace_back(std::move(claims)).data();
}

void Execution::run(Share share, const Schedule::OnFinished& on_finished) {
  Schedule schedule{targets_, groups_, budget_, bytes_, share, on_finished};
  const std::uint64_t tasks =
      std::max<std::uint64_t>(bytes_ / share.rank_count / workers_.budget().block_bytes / 2, targets_.size() / 16);
  std::mutex writing_tile;
  workers_.run(tasks + 1, [&] { Worker{workers_, writing_tile}.run_all(schedule); });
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
