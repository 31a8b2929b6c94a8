#include "rounding.hpp"

namespace ferry::lora {
namespace {

constexpr std::size_t most_tiles = 5;
constexpr std::uint64_t worrying_percent = 50;

struct Tally {
  std::uint64_t updated = 0;
  std::uint64_t erased = 0;
};

void count(const Fold& fold, const Dtype& type, const Caster& cast, Tally& tally) {
  const Tile tile = fold.tile(0);
  std::vector<float> before(tile.size());
  std::vector<float> after(tile.size());
  fold.start().read(tile.first, before);
  fold.compute(tile, after);
  const auto rounded = [&](const std::vector<float>& values) {
    std::vector<std::uint16_t> halves(values.size());
    cast(dtype::f32.name, type.name, values.data(), values.size(), halves.data());
    return halves;
  };
  const std::vector<std::uint16_t> rounded_before = rounded(before);
  const std::vector<std::uint16_t> rounded_after = rounded(after);
  for (std::size_t at = 0; at < tile.size(); ++at) {
    const bool is_updated = before[at] != after[at];
    tally.updated += is_updated ? 1 : 0;
    tally.erased += is_updated && rounded_before[at] == rounded_after[at] ? 1 : 0;
  }
}

}  // namespace

void RoundingSample::offer(std::shared_ptr<const Fold> fold, const Dtype& type) {
  if (type.block_bytes != 2 || fold->needs_first_pass() || (!folds_.empty() && type != dtype_)) return;
  folds_.push_back(std::move(fold));
  dtype_ = type;
}

void RoundingSample::report(const Session& session) const {
  Tally tally;
  const std::size_t tiles = std::min(most_tiles, folds_.size());
  for (std::size_t at = 0; at < tiles; ++at) {
    // A failure is for the read that needs this tile, which can say more about it.
    ferry_error_release(guard([&] { count(*folds_[at * folds_.size() / tiles], dtype_, session.caster(), tally); }));
  }
  const std::uint64_t percent = tally.updated == 0 ? 0 : (100 * tally.erased + tally.updated / 2) / tally.updated;
  if (percent == 0) return;
  const std::string text = concat("rounding to ", dtype_.name, " erases the update of ", percent, "% of ",
                                  tally.updated, " sampled weights; --dtype f32 would keep it");
  percent >= worrying_percent ? session.warn(text) : session.note(text);
}

}  // namespace ferry::lora
