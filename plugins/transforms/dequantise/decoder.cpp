#include "decoder.hpp"

#include "fp8_codes.hpp"

namespace ferry::dequantise {
namespace {

// A larger tile takes fewer and longer reads to gather, and a few must fit in the cache at once.
constexpr std::uint64_t largest_gathered_bytes = 4 << 20;

class Constant final : public Tiled {
 public:
  explicit Constant(float value) : value_(value) {}

  std::vector<Source> inputs() const override { return {}; }
  void compute(const Tile& /*tile*/, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    std::ranges::fill(as_span<float>(out), value_);
  }

 private:
  float value_;
};

class WordSum final : public Tiled {
 public:
  WordSum(Source words, std::uint32_t addend) : words_(words), addend_(addend) {}

  std::vector<Source> inputs() const override { return {words_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    words_.read(tile.first * sizeof addend_, out.data(), out.size());
    for (std::uint32_t& word : as_span<std::uint32_t>(out)) word += addend_;
  }

 private:
  Source words_;
  std::uint32_t addend_;
};

template <typename Integer>
class Converted final : public Tiled {
 public:
  explicit Converted(Source integers) : integers_(integers) {}

  TileSizes sizes() const override { return {.scratch_bytes = sizeof(Integer)}; }
  std::vector<Source> inputs() const override { return {integers_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    const std::span<float> values = as_span<float>(out);
    const std::span<Integer> integers = as_span<Integer>(scratch).first(values.size());
    integers_.read(tile.first * sizeof(Integer), integers.data(), integers.size_bytes());
    std::transform(integers.begin(), integers.end(), values.begin(), [](Integer one) { return float(one); });
  }

 private:
  Source integers_;
};

/// The same bytes, read in large tiles that stay cached.
class Cached final : public Tiled {
 public:
  Cached(Source bytes, std::uint64_t element_bytes, std::uint64_t tile_elements)
      : bytes_(bytes), element_bytes_(element_bytes), tile_elements_(tile_elements) {}

  TileSizes sizes() const override { return {.tile_elements = tile_elements_, .flags = FERRY_TILED_REREAD}; }
  std::vector<Source> inputs() const override { return {bytes_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    bytes_.read(tile.first * element_bytes_, out.data(), out.size());
  }

 private:
  Source bytes_;
  std::uint64_t element_bytes_;
  std::uint64_t tile_elements_;
};

}  // namespace

bool can_widen(const Dtype& type) {
  return is_castable(type) || expander_for(type) != nullptr || type == dtype::i8 || type == dtype::u8;
}

View Decoder::computed(const Shape& shape, std::unique_ptr<Tiled> tiled) const {
  return {catalog_, dtype::f32, shape, compute_tiles(catalog_, dtype::f32, element_count(shape), std::move(tiled))};
}

View Decoder::constant(const Shape& shape, float value) const {
  return computed(shape, std::make_unique<Constant>(value));
}

View Decoder::floats(const View& numbers) const {
  const Dtype& type = numbers.dtype();
  if (is_castable(type)) return numbers.rounded_to(dtype::f32);
  if (expander_for(type) != nullptr) return computed(numbers.shape(), read_fp8(numbers.bytes(), type));
  return fields(numbers, numbers.shape(), {.bits = 8, .is_signed = type == dtype::i8});
}

View Decoder::whole_numbers(const View& integers) const {
  if (integers.dtype() == dtype::i64)
    return computed(integers.shape(), std::make_unique<Converted<std::int64_t>>(integers.bytes()));
  if (integers.dtype() == dtype::i32)
    return computed(integers.shape(), std::make_unique<Converted<std::int32_t>>(integers.bytes()));
  return floats(integers);
}

View Decoder::scale_floats(const View& scales) const {
  if (scales.dtype() != dtype::u8) return floats(scales);
  return computed(scales.shape(), read_fp8(scales.bytes(), dtype::f8_e8m0));
}

View Decoder::fields(const View& packed, const Shape& shape, Fields fields) const {
  const std::uint64_t columns = shape.empty() ? 1 : shape.back();
  const Source bytes = packed.bytes();
  const std::uint64_t row_bytes = bytes.size() / (element_count(shape) / columns);
  return computed(shape, read_fields(bytes, row_bytes, columns, std::move(fields), kernels_));
}

View Decoder::nibble_rows(const View& words, const NibbleOrder& order, const NibbleTable& table) const {
  Shape shape = words.shape();
  shape[shape.size() - 2] *= order.size();
  return computed(shape, read_nibble_rows(words.bytes(), shape.back(), order, table, kernels_));
}

View Decoder::added_to_words(const View& words, std::uint32_t addend) const {
  auto sums = std::make_unique<WordSum>(words.bytes(), addend);
  return {catalog_, words.dtype(), words.shape(),
          compute_tiles(catalog_, words.dtype(), element_count(words.shape()), std::move(sums))};
}

View Decoder::transposed(const View& matrices) const {
  std::vector<std::size_t> axes(matrices.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axes.size() - 2], axes.back());
  return gathered(matrices.permute(axes));
}

View Decoder::gathered(const View& view) const {
  const std::uint64_t size = view.dtype().block_bytes;
  const std::uint64_t most =
      std::max<std::uint64_t>(std::min(catalog_.budget().thread_bytes / 2, largest_gathered_bytes) / size, 1);
  // Tiles hold whole rows, and divide a matrix evenly where they can.
  const Shape& shape = view.shape();
  const std::uint64_t columns = shape.back();
  const std::uint64_t rows = shape.size() < 2 ? 1 : shape[shape.size() - 2];
  std::uint64_t tile = most;
  if (columns <= most) {
    const std::uint64_t parts = (rows - 1) / (most / columns) + 1;
    tile = ((rows - 1) / parts + 1) * columns;
  }
  auto cached = std::make_unique<Cached>(view.bytes(), size, tile);
  return {catalog_, view.dtype(), shape,
          compute_tiles(catalog_, view.dtype(), element_count(shape), std::move(cached))};
}

View Decoder::scaled(const View& codes, Scaling scaling) const {
  return computed(codes.shape(), std::make_unique<Scaled>(Floats{codes.bytes()}, std::move(scaling), kernels_));
}

}  // namespace ferry::dequantise
