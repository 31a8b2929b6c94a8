// Transposing a matrix. Part of vector.cpp, once for each instruction set.
#if defined(FERRY_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRY_TRANSPOSE_INL
#undef FERRY_TRANSPOSE_INL
#else
#define FERRY_TRANSPOSE_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace ferry::core::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Element>
void transpose_one_by_one(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch,
                          std::size_t rows, std::size_t columns) {
  for (std::size_t column = 0; column < columns; ++column) {
    for (std::size_t row = 0; row < rows; ++row) {
      std::memcpy(out + column * out_pitch + row * sizeof(Element), in + row * in_pitch + column * sizeof(Element),
                  sizeof(Element));
    }
  }
}

/// A square whose rows are 16 bytes: log2(side) perfect shuffles of its rows transpose it.
template <class Element>
HWY_INLINE void transpose_square(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch) {
  constexpr std::size_t side = 16 / sizeof(Element);
#if HWY_TARGET == HWY_SCALAR
  transpose_one_by_one<Element>(in, in_pitch, out, out_pitch, side, side);
#else
  const hn::FixedTag<Element, side> tag;
  std::array<hn::Vec<decltype(tag)>, side> rows;
  for (std::size_t row = 0; row < side; ++row)
    rows[row] = hn::LoadU(tag, reinterpret_cast<const Element*>(in + row * in_pitch));
  for (std::size_t width = 1; width < side; width *= 2) {
    const auto before = rows;
    for (std::size_t row = 0; row < side / 2; ++row) {
      rows[2 * row] = hn::InterleaveLower(tag, before[row], before[row + side / 2]);
      rows[2 * row + 1] = hn::InterleaveUpper(tag, before[row], before[row + side / 2]);
    }
  }
  for (std::size_t row = 0; row < side; ++row)
    hn::StoreU(rows[row], tag, reinterpret_cast<Element*>(out + row * out_pitch));
#endif
}

template <class Element>
void transpose_as(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch, std::size_t rows,
                  std::size_t columns) {
  constexpr std::size_t size = sizeof(Element);
  constexpr std::size_t side = 16 / size;
  const std::size_t square_rows = rows - rows % side;
  const std::size_t square_columns = columns - columns % side;
  // The input is in the cache and the output is not, so the output is what is walked in order.
  for (std::size_t column = 0; column < square_columns; column += side) {
    for (std::size_t row = 0; row < square_rows; row += side) {
      transpose_square<Element>(in + row * in_pitch + column * size, in_pitch, out + column * out_pitch + row * size,
                                out_pitch);
    }
  }
  transpose_one_by_one<Element>(in + square_rows * in_pitch, in_pitch, out + square_rows * size, out_pitch,
                                rows - square_rows, square_columns);
  transpose_one_by_one<Element>(in + square_columns * size, in_pitch, out + square_columns * out_pitch, out_pitch, rows,
                                columns - square_columns);
}

inline void transpose(std::size_t element_bytes, const std::byte* in, std::size_t in_pitch, std::byte* out,
                      std::size_t out_pitch, std::size_t rows, std::size_t columns) {
  switch (element_bytes) {
    case 1: return transpose_as<std::uint8_t>(in, in_pitch, out, out_pitch, rows, columns);
    case 2: return transpose_as<std::uint16_t>(in, in_pitch, out, out_pitch, rows, columns);
    case 4: return transpose_as<std::uint32_t>(in, in_pitch, out, out_pitch, rows, columns);
    default: return transpose_as<std::uint64_t>(in, in_pitch, out, out_pitch, rows, columns);
  }
}

}  // namespace ferry::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
