#include "compare/compare.hpp"

#include <cmath>

#include "edit/transforms.hpp"
#include "kernels/cast.hpp"
#include "model/refusal.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

/// One of the two checkpoints.
class Side {
 public:
  explicit Side(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {
    naming([&] {
      for (const Tensor& tensor : checkpoint.tensors()) require_not_refused(tensor);
      require_proportionate(checkpoint);
    });
  }

  /// The tensor whose elements stand for this one's. Quantised ones are dequantised, where a plugin can, unless
  /// they are plain numbers on both sides.
  const Tensor& values_of(const Tensor& named, const Dtype& other_type) {
    const Tensor& tensor = named.tied_to == FERRY_NO_TENSOR ? named : checkpoint_.tensor(named.tied_to);
    if (is_castable(tensor.dtype) || (tensor.dtype == other_type && is_numeric(other_type))) return tensor;
    if (!dequantised_) dequantise();
    const std::size_t index = dequantised_->find(named.name);
    if (index == FERRY_NO_TENSOR) return tensor;
    const Tensor& numbers = dequantised_->tensor(index);
    return numbers.dtype != tensor.dtype && numbers.shape == tensor.shape ? numbers : tensor;
  }

  /// Says in an error which side it is from.
  template <class Work>
  void naming(const Work& work) const {
    within([this] { return "cannot read " + (checkpoint_.name.empty() ? "the checkpoint" : checkpoint_.name); }, work);
  }

  Verifier verifier;

 private:
  void dequantise() {
    Session session{checkpoint_.context(), FERRY_OPTION_READ, {}, Session::Mode::quiet};
    dequantised_ = checkpoint_.copy();
    try {
      apply_transforms(dequantised_, dtype::f32.name, session);
    } catch (const Error& error) {
      // Such tensors are then compared as they are stored.
      if (error.code() == Errc::io || error.code() == Errc::cancelled) throw;
    }
  }

  const Checkpoint& checkpoint_;
  std::unique_ptr<Checkpoint> dequantised_;
};

struct Pair {
  Pass first;
  Pass second;
  Deviation deviation = {};
  /// Ranges of bytes that are the same on both sides. Their numbers are looked at only if others differ.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> same_ranges = {};
};

/// Some blocks of the dtypes of a pair.
struct Stretch {
  Pair* pair;
  std::uint64_t begin;
  std::uint64_t end;
};

class Comparer {
 public:
  Comparer(const Checkpoint& first, const Checkpoint& second, const Tolerance& tolerance, Workers& workers)
      : first_(first), second_(second), tolerance_(tolerance), workers_(workers) {}

  /// Null if their values cannot be compared. Ties that both sides have are read once.
  const Pair* add(const Tensor& in_first, const Tensor& in_second) {
    if (in_first.shape != in_second.shape || !in_first.has_data || !in_second.has_data) return nullptr;
    const Tensor& one = first_.values_of(in_first, in_second.dtype);
    const Tensor& other = second_.values_of(in_second, in_first.dtype);
    if (is_numeric(one.dtype) && is_numeric(other.dtype)) return &pair_of(one, other);
    return in_first.dtype == in_second.dtype ? &pair_of(in_first, in_second) : nullptr;
  }

  std::uint64_t bytes() const { return bytes_; }

  void run() {
    workers_.run(bytes_ / workers_.budget().block_bytes + 1, [this] {
      TensorReader reader{workers_.budget().block_bytes};
      std::array<Scratch, 2> scratch;
      while (const std::optional<Stretch> stretch = next()) measure(*stretch, reader, scratch);
    });
    for (Side* side : {&first_, &second_}) side->naming([&] { side->verifier.conclude(workers_); });
    complete_norms();
  }

 private:
  const Pair& pair_of(const Tensor& one, const Tensor& other) {
    const Pair*& known = pair_for_[{&one, &other}];
    if (known != nullptr) return *known;
    bytes_ = checked_add(bytes_, one.byte_size());
    workers_.expect(one.byte_size());
    known = &pairs_.emplace_back(Pair{{one, first_.verifier}, {other, second_.verifier}});
    return *known;
  }

  std::uint64_t blocks_at_once(const Pair& pair) const {
    const Budget& budget = workers_.budget();
    const std::uint64_t bytes = std::max(pair.first.stretch_bytes(budget), pair.second.stretch_bytes(budget));
    const std::uint64_t widest =
        std::max(pair.first.tensor().dtype.block_bytes, pair.second.tensor().dtype.block_bytes);
    return std::max<std::uint64_t>(bytes / widest, 1);
  }

  std::optional<Stretch> next() {
    const std::lock_guard lock{mutex_};
    if (next_pair_ == pairs_.size()) return std::nullopt;
    Pair& pair = pairs_[next_pair_];
    const std::uint64_t count = pair.first.tensor().byte_size() / pair.first.tensor().dtype.block_bytes;
    const bool is_for_one_thread = pair.first.is_sequential() || pair.second.is_sequential();
    const Stretch stretch{&pair, taken_, is_for_one_thread ? count : std::min(count, taken_ + blocks_at_once(pair))};
    taken_ = stretch.end == count ? 0 : stretch.end;
    if (stretch.end == count) ++next_pair_;
    return stretch;
  }

  void measure(const Stretch& stretch, TensorReader& reader, std::array<Scratch, 2>& scratch) {
    Pair& pair = *stretch.pair;
    const std::uint64_t step = blocks_at_once(pair);
    for (std::uint64_t begin = stretch.begin; begin < stretch.end; begin += step) {
      const auto read = [&](const Side& side, const Pass& pass, Scratch& memory) {
        const std::uint64_t block_bytes = pass.tensor().dtype.block_bytes;
        const Bytes bytes = memory.get(std::min(step, stretch.end - begin) * block_bytes);
        side.naming([&] { pass.read(reader, begin * block_bytes, bytes); });
        return bytes;
      };
      const Bytes ones = read(first_, pair.first, scratch[0]);
      const Bytes others = read(second_, pair.second, scratch[1]);
      const Dtype& type = pair.first.tensor().dtype;
      const bool is_same =
          type == pair.second.tensor().dtype && std::memcmp(ones.data(), others.data(), ones.size()) == 0;
      const Deviation found =
          is_same ? Deviation{} : deviation_of(type, ones, pair.second.tensor().dtype, others, tolerance_);
      workers_.advance(ones.size());
      const std::lock_guard lock{mutex_};
      pair.deviation.merge(found);
      if (is_same) pair.same_ranges.emplace_back(begin * type.block_bytes, ones.size());
    }
  }

  void complete_norms() {
    TensorReader reader{workers_.budget().block_bytes};
    Scratch scratch;
    for (Pair& pair : pairs_) {
      if (pair.deviation.absolute_error == 0) continue;
      const Tensor& tensor = pair.first.tensor();
      for (const auto& [offset, size] : pair.same_ranges) {
        const Bytes bytes = scratch.get(size);
        first_.naming([&, from = offset] { reader.read(tensor, from, bytes); });
        pair.deviation.merge(deviation_of(tensor.dtype, bytes, tensor.dtype, bytes, tolerance_));
      }
    }
  }

  Side first_;
  Side second_;
  Tolerance tolerance_;
  Workers& workers_;
  std::deque<Pair> pairs_;
  std::map<std::pair<const Tensor*, const Tensor*>, const Pair*> pair_for_;
  std::uint64_t bytes_ = 0;
  std::mutex mutex_;
  std::size_t next_pair_ = 0;
  std::uint64_t taken_ = 0;
};

ferry_comparison unmatched(const Tensor& tensor, std::size_t first, std::size_t second) {
  auto comparison = sized<ferry_comparison>();
  comparison.name = to_c(tensor.name);
  comparison.first = first;
  comparison.second = second;
  return comparison;
}

void judge(ferry_comparison& comparison, const Tensor& one, const Tensor& other, const Pair* pair,
           bool ignores_dtypes) {
  const bool dtypes_pass = ignores_dtypes || one.dtype == other.dtype;
  if (pair == nullptr) {
    comparison.matches = dtypes_pass && one.shape == other.shape && !one.has_data && !other.has_data ? 1 : 0;
    return;
  }
  comparison.matches = dtypes_pass && pair->deviation.differing_count == 0 ? 1 : 0;
  comparison.compared = is_numeric(pair->first.tensor().dtype) ? FERRY_COMPARED_NUMBERS : FERRY_COMPARED_BYTES;
  comparison.differing_count = pair->deviation.differing_count;
  comparison.not_finite_count = pair->deviation.not_finite_count;
  comparison.absolute_error = pair->deviation.absolute_error;
  comparison.relative_error = pair->deviation.relative_error;
  if (pair->deviation.absolute_error == 0) return;
  const Deviation& sums = pair->deviation;
  comparison.difference_norm = std::sqrt(sums.difference_squares);
  comparison.second_norm = std::sqrt(sums.second_squares);
  const double norms = std::sqrt(sums.first_squares) * comparison.second_norm;
  const double product = (sums.first_squares + sums.second_squares - sums.difference_squares) / 2;
  comparison.cosine = norms > 0 && std::isfinite(norms) ? std::clamp(product / norms, -1.0, 1.0) : 0;
}

}  // namespace

std::vector<ferry_comparison> compare(const Checkpoint& first, const Checkpoint& second, const Tolerance& tolerance,
                                      bool ignores_dtypes, Workers& workers) {
  for (const double bound : {tolerance.absolute, tolerance.relative}) {
    if (!std::isfinite(bound) || bound < 0)
      throw Error(Errc::invalid_argument, "a tolerance is negative or not finite", "write it like 0.001 or 1e-3");
  }
  Comparer comparer{first, second, tolerance, workers};
  std::vector<ferry_comparison> comparisons;
  std::vector<const Pair*> pairs;
  for (const Tensor& tensor : first.tensors()) {
    const std::size_t twin = second.find(tensor.name);
    comparisons.push_back(unmatched(tensor, comparisons.size(), twin));
    pairs.push_back(twin == FERRY_NO_TENSOR ? nullptr : comparer.add(tensor, second.tensor(twin)));
  }
  // Ties that differ between the two are read once for each pairing.
  first.context().limits.check_expansion(comparer.bytes(), first.arena().input_bytes() + second.arena().input_bytes());
  comparer.run();
  for (ferry_comparison& one : comparisons) {
    if (one.second != FERRY_NO_TENSOR)
      judge(one, first.tensor(one.first), second.tensor(one.second), pairs[one.first], ignores_dtypes);
  }
  for (std::size_t index = 0; index < second.tensors().size(); ++index) {
    const Tensor& tensor = second.tensor(index);
    if (first.find(tensor.name) == FERRY_NO_TENSOR) comparisons.push_back(unmatched(tensor, FERRY_NO_TENSOR, index));
  }
  return comparisons;
}

}  // namespace ferry::core
