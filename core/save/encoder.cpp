#include "save/encoder.hpp"

#include <condition_variable>

#include "fill/expectation.hpp"
#include "fill/stretch_source.hpp"
#include "fill/tensor_reader.hpp"
#include "io/decoded_source.hpp"
#include "io/plain_sources.hpp"

namespace ferry::core {
namespace {

/// A codec's output: in memory while it is small, else in a temporary file.
class Spill {
 public:
  Spill(CodecStream stream, const os::Path& folder, Workers& workers) : memory_(workers.budget().block_bytes) {
    const std::size_t capacity = memory_.size();
    for (std::size_t count = capacity; count == capacity; size_ += count) {
      count = stream.pull(memory_);
      if (!file_ && count == capacity) file_.emplace(os::File::temporary(folder));
      if (file_) file_->write_at(size_, Bytes{memory_}.first(count));
      workers.advance(0);
    }
    memory_.resize(file_ ? 0 : size_);
    memory_.shrink_to_fit();
  }

  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, Bytes buffer) const {
    if (file_) return file_->read_at(offset, buffer);
    std::copy_n(memory_.data() + offset, buffer.size(), buffer.data());
  }

 private:
  std::vector<std::byte> memory_;
  std::optional<os::File> file_;
  std::uint64_t size_ = 0;
};

class Encoder {
 public:
  Encoder(const Target& target, Arena& arena, const os::Path& scratch_folder, Workers& workers)
      : target_(target), arena_(arena), scratch_folder_(scratch_folder), workers_(workers) {}

  /// Null if the tensor is better stored plain.
  std::unique_ptr<Spill> encode(const Tensor& tensor, const Encoding& encoding) const {
    std::unique_ptr<Source> input = make_tensor_source(arena_, tensor);
    if (!tensor.is_linear())
      input = std::make_unique<StretchSource>(std::move(input), workers_.budget().tile_bytes / 2);
    std::unique_ptr<Spill> spill;
    for (const Encoding::Step& step : encoding.steps) {
      spill = std::make_unique<Spill>(CodecStream{*step.codec, CodecStream::Direction::encode, *input, step.parameter},
                                      scratch_folder_, workers_);
      input = std::make_unique<FunctionSource>(
          arena_, spill->size(),
          [from = spill.get()](std::uint64_t offset, Bytes buffer) { from->read(offset, buffer); });
    }
    const bool is_worth_it =
        encoding.max_ratio == 0 || double(spill->size()) <= encoding.max_ratio * double(tensor.byte_size());
    return is_worth_it ? std::move(spill) : nullptr;
  }

  /// Keeps a finished segment until all before it are finished too, and writes those whose turn has come.
  void deliver(std::size_t index, std::unique_ptr<Spill> spill) {
    std::unique_lock lock{mutex_};
    waiting_[index] = std::move(spill);
    for (; !waiting_.empty() && waiting_.begin()->first == placed_; ++placed_) {
      const auto entry = waiting_.extract(waiting_.begin());
      place(target_.segments[placed_], entry.mapped().get());
    }
    // Bounds the temporary files that wait for one slow tensor.
    while (index >= placed_ && open_spills() > most_waiting) {
      turn_.wait_for(lock, std::chrono::milliseconds{20});
      workers_.advance(0);
    }
    turn_.notify_all();
  }

 private:
  static constexpr std::ptrdiff_t most_waiting = 32;

  std::ptrdiff_t open_spills() const {
    return std::count_if(waiting_.begin(), waiting_.end(), [](const auto& entry) { return entry.second != nullptr; });
  }

  void place(Segment& segment, const Spill* spill) {
    segment.offset = end_;
    if (spill != nullptr) {
      workers_.advance(segment.size);
      segment.size = spill->size();
      segment.is_written = true;
      target_.sink->allocate(end_ + segment.size);
      for (std::uint64_t done = 0; done < segment.size;) {
        const Bytes piece = block_.get(std::min<std::uint64_t>(workers_.budget().block_bytes, segment.size - done));
        spill->read(done, piece);
        target_.sink->write(end_ + done, piece);
        done += piece.size();
        if (segment.sum != nullptr) segment.sum->add(piece, segment.size - done);
      }
    }
    end_ += segment.size;
  }

  const Target& target_;
  Arena& arena_;
  const os::Path& scratch_folder_;
  Workers& workers_;
  std::mutex mutex_;
  std::condition_variable turn_;
  std::map<std::size_t, std::unique_ptr<Spill>> waiting_;
  std::size_t placed_ = 0;
  std::uint64_t end_ = 0;
  Scratch block_;
};

}  // namespace

void encode_and_place(const Target& target, const std::map<std::size_t, Encoding>& encodings, Arena& arena,
                      const os::Path& scratch_folder, Workers& workers) {
  Encoder encoder{target, arena, scratch_folder, workers};
  for (const auto& encoding : encodings) expect(*target.segments[encoding.first].tensor);
  workers.for_each(target.segments.size(), [&](std::size_t index) {
    const auto encoding = encodings.find(index);
    const Segment& segment = target.segments[index];
    if (encoding == encodings.end() || segment.size == 0) return encoder.deliver(index, nullptr);
    encoder.deliver(
        index, within_tensor(segment.tensor->name, [&] { return encoder.encode(*segment.tensor, encoding->second); }));
  });
}

}  // namespace ferry::core
