// Floats of 4 bits with a scale for each short block: gpt-oss's MXFP4, and NVFP4.
#include "fp8_codes.hpp"
#include "rows.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::uint64_t mxfp4_block = 32;
constexpr std::uint64_t nvfp4_block = 16;

// Swizzled scales lie in tiles of 128 rows and 4 columns. A tile is stored as [row % 32][row / 32][column].
constexpr std::uint64_t tile_rows = 128;
constexpr std::uint64_t tile_columns = 4;
constexpr std::uint64_t quarter_rows = 32;

/// MXFP4's products are exact in BF16, so they are made in that type, in one step. A row of `words`, which have 16
/// bits, holds the codes of four rows of the result, and a row of `exponents` the scales of 32.
class Mxfp4Rows final : public Tiled {
 public:
  static constexpr std::uint64_t codes_per_word = 4;

  Mxfp4Rows(Source words, Source exponents, std::uint64_t columns)
      : words_(words), exponents_(exponents), columns_(columns) {}

  std::vector<Source> inputs() const override { return {words_, exponents_}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    const std::size_t longest = std::min<std::uint64_t>(columns_, tile.count);
    HeldRow<std::uint16_t> words{words_, longest};
    HeldRow<std::uint8_t> exponents{exponents_, longest};
    std::vector<std::size_t> extremes;
    for_each_row(tile, columns_, as_span<std::uint16_t>(out),
                 [&](std::uint64_t row, std::uint64_t column, std::span<std::uint16_t> values) {
                   words.move_to(row / codes_per_word * columns_ + column, values.size());
                   if (exponents.move_to(row / mxfp4_block * columns_ + column, values.size()))
                     extremes = places_of_extremes({exponents.data(), values.size()});
                   const auto shift = int(4 * (row % codes_per_word));
                   kernels_.scale_e2m1(words.data(), exponents.data(), values.size(), shift, values.data());
                   for (const std::size_t at : extremes) {
                     if (at < values.size())
                       values[at] = product(words.data()[at] >> shift & 15U, exponents.data()[at]);
                   }
                 });
  }

 private:
  /// Where the kernel's results must be replaced.
  std::vector<std::size_t> places_of_extremes(std::span<const std::uint8_t> exponents) const {
    std::vector<std::size_t> places;
    if (!kernels_.has_extreme_exponent(exponents.data(), exponents.size())) return places;
    for (std::size_t at = 0; at < exponents.size(); ++at) {
      if (is_extreme_exponent(exponents[at])) places.push_back(at);
    }
    return places;
  }

  std::uint16_t product(unsigned code, std::uint8_t exponent) const {
    float scale = 0;
    expand_(&exponent, 1, reinterpret_cast<std::byte*>(&scale));
    return std::uint16_t(std::bit_cast<std::uint32_t>(e2m1_values[code] * scale) >> 16U);
  }

  Source words_;
  Source exponents_;
  std::uint64_t columns_;
  ExpandCodes expand_ = expander_for(dtype::f8_e8m0);
  Kernels kernels_ = best_kernels();
};

}  // namespace

void plan_mxfp4(Component& component) {
  component.for_each("_blocks", [&](const Part& blocks, const std::string& name) {
    if (is_castable(blocks.dtype) || (component.method().empty() && !component.find(name + "_scales"))) return;
    require_rank(blocks, 4);
    const std::uint64_t experts = blocks.shape[0];
    const std::uint64_t outputs = blocks.shape[1];
    const std::uint64_t groups = blocks.shape[2];
    const Part scales = component.require(name + "_scales");
    require_form(blocks, {experts, outputs, groups, mxfp4_block / 2}, {dtype::u8});
    require_form(scales, {experts, outputs, groups}, {dtype::u8, dtype::f8_e8m0});
    // The plain weight is transposed. Turning the packed words moves an eighth of what turning the floats would.
    const std::uint64_t inputs = groups * mxfp4_block;
    const auto decode = [=, &catalog = component.catalog()](const Decoder& decoder) {
      const View words{catalog,
                       dtype::u16,
                       {experts, outputs, inputs / Mxfp4Rows::codes_per_word},
                       decoder.stored(blocks.index).bytes()};
      const Shape shape{experts, inputs, outputs};
      auto rows = std::make_unique<Mxfp4Rows>(decoder.transposed(words).bytes(),
                                              decoder.transposed(decoder.stored(scales.index)).bytes(), outputs);
      return View{catalog, dtype::bf16, shape,
                  compute_tiles(catalog, dtype::bf16, element_count(shape), std::move(rows))};
    };
    component.expand({"MXFP4", name, {experts, inputs, outputs}, {blocks.index, scales.index}, decode});
  });
}

void require_swizzled(const Part& scale, std::uint64_t rows, std::uint64_t columns) {
  require_form(scale, {runs_of(tile_rows, rows) * tile_rows, runs_of(tile_columns, columns) * tile_columns});
}

View unswizzled(const Decoder& decoder, const Part& scale, std::uint64_t rows, std::uint64_t columns) {
  const View tiles = decoder.stored(scale.index)
                         .reshape({scale.shape[0] / tile_rows, scale.shape[1] / tile_columns, quarter_rows,
                                   tile_rows / quarter_rows, tile_columns});
  const View padded = decoder.gathered(tiles.permute({0, 3, 2, 1, 4}).reshape(scale.dimensions()));
  return padded.slice(0, 0, rows).slice(1, 0, columns);
}

Expansion nvfp4(std::string scheme, std::string name, const Nvfp4& parts) {
  require_rank(parts.codes, 2);
  require_form(parts.codes, parts.codes.dimensions(), {dtype::u8});
  const Shape shape{parts.codes.shape[0], checked_mul(parts.codes.shape[1], 2)};
  const std::uint64_t groups = runs_of(nvfp4_block, shape[1]);
  if (parts.is_swizzled) require_swizzled(parts.scale, shape[0], groups);
  require_form(parts.scale, parts.is_swizzled ? parts.scale.dimensions() : Shape{shape[0], groups}, {dtype::f8_e4m3});
  require_form(parts.global_scale, Shape(parts.global_scale.shape.size(), 1), {dtype::f32, dtype::bf16, dtype::f16});
  const auto decode = [=](const Decoder& decoder) {
    const View stored =
        parts.is_swizzled ? unswizzled(decoder, parts.scale, shape[0], groups) : decoder.stored(parts.scale.index);
    const View scales = decoder.scaled(decoder.floats(stored),
                                       {.grid = whole_grid(stored.shape()),
                                        .scales = decoder.floats(decoder.stored(parts.global_scale.index)).bytes(),
                                        .divides = parts.divides});
    const Fields nibbles{
        .bits = 4, .is_high_first = parts.is_high_first, .table = {e2m1_values.begin(), e2m1_values.end()}};
    return decoder.scaled(decoder.fields(decoder.stored(parts.codes.index), shape, nibbles),
                          {grid_of_groups(shape, nvfp4_block), scales.bytes()});
  };
  return {std::move(scheme),
          std::move(name),
          shape,
          {parts.codes.index, parts.scale.index, parts.global_scale.index},
          decode};
}

}  // namespace ferry::dequantise
