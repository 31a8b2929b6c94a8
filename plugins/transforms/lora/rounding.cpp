#include "rounding.hpp"

namespace ferry::lora {
namespace {

constexpr std::size_t most_tensors = 5;
constexpr std::uint64_t most_values = 256 << 10;  // Of each tensor.
constexpr std::uint64_t values_at_once = 4 << 10;
constexpr std::uint64_t worrying_percent = 50;

struct Tally {
  std::uint64_t updated = 0;
  std::uint64_t erased = 0;
};

void count(const Floats& base, const Floats& folded, const Dtype& type, const Caster& cast, Tally& tally) {
  const auto rounded = [&](const std::vector<float>& values) {
    std::vector<std::uint16_t> halves(values.size());
    cast(dtype::f32.name, type.name, values.data(), values.size(), halves.data());
    return halves;
  };
  const std::uint64_t end = std::min(most_values, base.count());
  for (std::uint64_t first = 0; first < end; first += values_at_once) {
    std::vector<float> before(std::min(values_at_once, end - first));
    std::vector<float> after(before.size());
    base.read(first, before);
    folded.read(first, after);
    const std::vector<std::uint16_t> rounded_before = rounded(before);
    const std::vector<std::uint16_t> rounded_after = rounded(after);
    for (std::size_t at = 0; at < before.size(); ++at) {
      const bool is_updated = before[at] != after[at];
      tally.updated += is_updated ? 1 : 0;
      tally.erased += is_updated && rounded_before[at] == rounded_after[at] ? 1 : 0;
    }
  }
}

}  // namespace

void RoundingSample::offer(const Floats& before, const Floats& after, const Dtype& type) {
  if (type.block_bytes != 2 || (!tensors_.empty() && type != dtype_)) return;
  tensors_.emplace_back(before, after);
  dtype_ = type;
}

void RoundingSample::report(const Session& session) const {
  Tally tally;
  const std::size_t sampled = std::min(most_tensors, tensors_.size());
  for (std::size_t at = 0; at < sampled; ++at) {
    const std::pair<Floats, Floats>& tensor = tensors_[at * tensors_.size() / sampled];
    // A failure is for the read that needs these values, which can say more about it.
    ferry_error_release(guard([&] { count(tensor.first, tensor.second, dtype_, session.caster(), tally); }));
  }
  const std::uint64_t percent = tally.updated == 0 ? 0 : (100 * tally.erased + tally.updated / 2) / tally.updated;
  if (percent == 0) return;
  const std::string text = concat("rounding to ", dtype_.name, " erases the update of ", percent, "% of ",
                                  tally.updated, " sampled weights; F32 would keep it");
  percent >= worrying_percent ? session.warn(text) : session.note(text);
}

}  // namespace ferry::lora
