#include "weights.hpp"

#include <cmath>

namespace ferry::quantise {

Weights::Weights(const CheckpointView& checkpoint, std::size_t index, Caster caster, const ggml::Kernels& kernels)
    : type_(checkpoint.tensor(index).dtype), blocks_(ggml::find_block_type(type_)), caster_(caster), kernels_(kernels) {
  if (blocks_ != nullptr) {
    source_ = checkpoint.tensor_source(index);
  } else {
    std::tie(source_, type_) = checkpoint.float_source(index);
  }
}

void Weights::read(const Tile& tile, std::span<std::byte> stored) const {
  source_.read(stored_bytes(tile.first), stored.data(), stored_bytes(tile.count));
}

float Weights::widen(const std::byte* stored, std::uint64_t first, std::span<float> weights) const {
  if (blocks_ != nullptr) {
    blocks_->expand(type_, reinterpret_cast<const std::uint8_t*>(stored), weights.size() / type_.block_elements,
                    std::as_writable_bytes(weights).data());
  } else if (type_ == dtype::f32) {
    std::memcpy(weights.data(), stored, weights.size_bytes());
  } else {
    caster_(type_.name, dtype::f32.name, stored, weights.size(), weights.data());
  }
  const float largest = kernels_.largest_magnitude(weights.data(), weights.size());
  if (std::isfinite(largest)) return largest;
  const auto found = std::find_if(weights.begin(), weights.end(), [](float weight) { return !std::isfinite(weight); });
  throw Error(Errc::invalid_argument,
              concat("its element ", first + std::uint64_t(found - weights.begin()), " is ",
                     std::isnan(*found) ? "NaN" : "infinite", ", and a quantised model needs finite weights"),
              "'ferry verify --finite' lists all such tensors; take a checkpoint from before they diverged");
}

}  // namespace ferry::quantise
