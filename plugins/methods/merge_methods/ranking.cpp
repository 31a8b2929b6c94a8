#include "ranking.hpp"

namespace ferry::methods {

void Ranking::count(std::size_t pass, std::size_t series, std::span<const std::uint32_t> keys,
                    std::span<std::byte> partial, const Kernels& kernels) const {
  const auto histogram_of = [&](std::size_t target) { return &as_span<std::uint32_t>(partial)[target * bins]; };
  if (pass == 0) {
    std::uint32_t* counts = histogram_of(series * ranks_each_);
    for (const std::uint32_t key : keys) ++counts[key >> 16U];
    return;
  }
  constexpr std::size_t batch = 2048;
  std::array<std::uint32_t, batch + 16> found;
  for (std::size_t target = series * ranks_each_; target < (series + 1) * ranks_each_; ++target) {
    std::uint32_t* counts = histogram_of(target);
    for (std::size_t at = 0; at < keys.size(); at += batch) {
      const std::size_t size =
          kernels.select_keys(&keys[at], std::min(batch, keys.size() - at), targets_[target].key, found.data());
      for (const std::uint32_t key : std::span{found}.first(size)) ++counts[key & 0xFFFFU];
    }
  }
}

void Ranking::combine(std::span<const std::byte> partial) {
  const auto found = as_span<const std::uint32_t>(partial);
  counts_.resize(targets_.size() * bins);
  for (std::size_t at = 0; at < counts_.size(); ++at) counts_[at] += found[at];
}

void Ranking::narrow(Target& target, std::size_t histogram) const {
  const std::uint64_t* counts = &counts_[histogram * bins];
  std::uint32_t bin = 0;
  for (; bin + 1 < bins && target.rank >= counts[bin]; ++bin) target.rank -= counts[bin];
  target.key = target.key << 16U | bin;
}

void Ranking::seek(std::span<const std::uint64_t> ranks) {
  for (std::size_t target = 0; target < targets_.size(); ++target) {
    targets_[target].rank = ranks[target];
    narrow(targets_[target], target - target % ranks_each_);
  }
  counts_.clear();
}

void Ranking::conclude() {
  for (std::size_t target = 0; target < targets_.size(); ++target) narrow(targets_[target], target);
  counts_ = std::vector<std::uint64_t>{};
}

}  // namespace ferry::methods
