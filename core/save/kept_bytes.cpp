#include "save/kept_bytes.hpp"

#include "fill/tensor_reader.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t most_kept_samples = 16;
constexpr std::uint64_t kept_sample_bytes = 4 << 10;

bool holds_bytes(const Sink& sink, std::uint64_t offset, ConstBytes bytes) {
  Scratch scratch;
  const Bytes found = scratch.get(bytes.size());
  sink.read(offset, found);
  return std::memcmp(found.data(), bytes.data(), bytes.size()) == 0;
}

/// Ends a comparison at its first difference.
struct KeptBytesDiffer : std::exception {};

/// Takes writes, and only checks that another sink has those bytes already.
class ComparingSink final : public Sink {
 public:
  explicit ComparingSink(const Sink& written) : written_(written) {}

  void allocate(std::uint64_t /*size*/) override {}
  void write(std::uint64_t offset, ConstBytes bytes) override {
    if (!holds_bytes(written_, offset, bytes)) throw KeptBytesDiffer{};
  }
  void read(std::uint64_t offset, Bytes buffer) const override { written_.read(offset, buffer); }

 private:
  const Sink& written_;
};

bool is_cheap_to_sample(const KeptSegment& kept) {
  const Tensor& tensor = *kept.segment->tensor;
  return kept.segment->size > 0 && tensor.is_linear() && !tensor.chunks.front().source->is_computed();
}

}  // namespace

bool kept_samples_match(std::span<const KeptSegment> kept) {
  std::vector<KeptSegment> cheap;
  std::copy_if(kept.begin(), kept.end(), std::back_inserter(cheap), is_cheap_to_sample);
  TensorReader reader{kept_sample_bytes};
  for (std::size_t index = 0; index < cheap.size(); index += cheap.size() / most_kept_samples + 1) {
    const Segment& segment = *cheap[index].segment;
    std::vector<std::byte> start(std::min(segment.size, kept_sample_bytes));
    within_tensor(segment.tensor->name, [&] { reader.read(*segment.tensor, 0, start); });
    if (!holds_bytes(*cheap[index].sink, segment.offset, start)) return false;
  }
  return true;
}

bool kept_bytes_match(std::span<const KeptSegment> kept, Workers& workers) {
  std::deque<ComparingSink> sinks;
  std::deque<Segment> segments;
  std::vector<Target> targets;
  std::uint64_t total = 0;
  for (const auto& [sink, segment] : kept) {
    // The source's checksums are verified later, with those of the rest of the save.
    segments.push_back(
        {.offset = segment->offset, .size = segment->size, .tensor = segment->tensor, .is_verified = false});
    targets.push_back({&sinks.emplace_back(*sink), {&segments.back(), 1}});
    total += segment->size;
  }
  // A failure stops a set of workers for good, and the save has to go on after a difference.
  std::uint64_t counted = 0;
  Workers comparing{workers.budget(), [&](std::uint64_t done, std::uint64_t /*total*/) {
                      workers.advance(done - std::exchange(counted, done));
                      return true;
                    }};
  workers.expect(total);
  comparing.expect(total);
  bool matches = true;
  try {
    execute(targets, comparing);
  } catch (const KeptBytesDiffer&) {
    matches = false;
  }
  workers.advance(total - counted);
  return matches;
}

}  // namespace ferry::core
