// A transform that clips each matrix's outliers to a multiple of its root mean square: --transform clip:clip-rms=4
#include <cmath>

#include "ferry/transform.hpp"

namespace {

class Clipped final : public ferry::Tiled {
 public:
  Clipped(const ferry::Floats& weights, double multiple) : weights_(weights), multiple_(multiple) {}
  std::vector<ferry::Source> inputs() const override { return {weights_.source()}; }

  // One pass sums the squares, 4096 weights at a time, before any weight is computed.
  ferry::TileSizes sizes() const override {
    return {
        .pass_count = 1, .pass_tile_elements = 4096, .pass_scratch_bytes = 4096 * sizeof(float), .partial_bytes = 8};
  }
  void measure(const ferry::Tile& tile, std::span<std::byte> sum, std::span<std::byte> scratch) const override {
    for (const double weight : weights_.read(tile.first, ferry::as_span<float>(scratch).first(tile.count)))
      ferry::as_span<double>(sum)[0] += weight * weight;
  }
  void combine(const ferry::Tile& /*tile*/, std::span<const std::byte> sum) override {
    squares_ += ferry::as_span<const double>(sum)[0];
  }

  void compute(const ferry::Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    const auto limit = float(multiple_ * std::sqrt(squares_ / double(weights_.count())));
    for (float& weight : weights_.read(tile.first, ferry::as_span<float>(out)))
      weight = std::clamp(weight, -limit, limit);
  }

 private:
  ferry::Floats weights_;
  double multiple_;
  double squares_ = 0;
};

class Clip final : public ferry::Transform {
  bool apply(const ferry::TransformInput& input, ferry::Catalog& catalog) const override {
    const auto multiple = double(catalog.number_option("clip-rms", 3, 1, 100));
    return ferry::change_floats(input.checkpoint, catalog, [&](const ferry::TensorInfo& tensor, const auto& weights) {
      return tensor.shape.size() == 2 ? std::make_unique<Clipped>(weights, multiple) : nullptr;
    });
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  plugin.add_transform(
      {.name = "clip",
       .summary = "Clips the outliers of each matrix",
       .options = {{"clip-rms", "N", "The limit, in root mean squares (default 3)", FERRY_OPTION_WRITE}},
       .flags = FERRY_EXTENSION_ON_REQUEST | FERRY_EXTENSION_WANTS_FLOATS},
      std::make_shared<Clip>());
}
