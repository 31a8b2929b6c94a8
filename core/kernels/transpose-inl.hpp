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

#if HWY_TARGET == HWY_SCALAR
template <class Element>
constexpr auto transpose_as = transpose_one_by_one<Element>;
#else
constexpr std::size_t line_bytes = 64;

/// Loads `side` rows of a vector each. log2(side) perfect shuffles then transpose every square of 16 bytes a row.
template <class Element, class Tag>
HWY_INLINE void transpose_squares(Tag tag, const std::byte* in, std::size_t in_pitch, std::byte* out,
                                  std::size_t out_pitch) {
  constexpr std::size_t side = 16 / sizeof(Element);
  std::array<hn::Vec<Tag>, side> rows;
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
}

/// A vector of blocks of 16 bytes that lie `step` apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::byte* in, std::size_t step) {
  constexpr std::size_t count = hn::MaxLanes(Tag{}) / 16;
  if constexpr (count == 1) {
    return hn::Load(tag, reinterpret_cast<const std::uint8_t*>(in));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, in + count / 2 * step, step), load_blocks(half, in, step));
  }
}

/// A square whose rows are cache lines, so that each line of the input and the output is visited once, even where the
/// pitches make them all compete for one cache set. Its 4 x 4 small squares are transposed in place, and then moved:
///
///     A B C D        A' B' C' D'        A' E' I' M'
///     E F G H   ->   E' F' G' H'   ->   B' F' J' N'
///     ...            ...                ...
template <class Element, bool bypasses_cache>
HWY_INLINE void transpose_lines(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch) {
  constexpr std::size_t side = 16 / sizeof(Element);
  const hn::CappedTag<Element, line_bytes / sizeof(Element)> wide;
  alignas(line_bytes) std::array<std::byte, 4 * side * line_bytes> held;
  for (std::size_t row = 0; row < 4 * side; row += side) {
    for (std::size_t at = 0; at < line_bytes; at += hn::Lanes(wide) * sizeof(Element))
      transpose_squares<Element>(wide, in + row * in_pitch + at, in_pitch, &held[row * line_bytes + at], line_bytes);
  }
  const hn::CappedTag<std::uint8_t, line_bytes> bytes;
  for (std::size_t row = 0; row < 4 * side; ++row) {
    for (std::size_t at = 0; at < line_bytes; at += hn::Lanes(bytes)) {
      const std::byte* from = &held[(at / 16 * side + row % side) * line_bytes + row / side * 16];
      const auto piece = load_blocks(bytes, from, side * line_bytes);
      auto* to = reinterpret_cast<std::uint8_t*>(out + row * out_pitch + at);
      bypasses_cache ? hn::Stream(piece, bytes, to) : hn::StoreU(piece, bytes, to);
    }
  }
}

/// Transposes by squares of `side` elements, and hands the edges that they leave to `rest`.
template <class Element, std::size_t side, auto square, auto rest>
void transpose_by(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch, std::size_t rows,
                  std::size_t columns) {
  constexpr std::size_t size = sizeof(Element);
  const std::size_t square_rows = rows - rows % side;
  const std::size_t square_columns = columns - columns % side;
  // The input is in the cache and the output is not, so the output is what is walked in order.
  for (std::size_t column = 0; column < square_columns; column += side) {
    for (std::size_t row = 0; row < square_rows; row += side)
      square(in + row * in_pitch + column * size, in_pitch, out + column * out_pitch + row * size, out_pitch);
  }
  rest(in + square_rows * in_pitch, in_pitch, out + square_rows * size, out_pitch, rows - square_rows, square_columns);
  rest(in + square_columns * size, in_pitch, out + square_columns * out_pitch, out_pitch, rows,
       columns - square_columns);
}

template <class Element>
HWY_INLINE void transpose_square(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch) {
  transpose_squares<Element>(hn::FixedTag<Element, 16 / sizeof(Element)>{}, in, in_pitch, out, out_pitch);
}

template <class Element>
void transpose_as(const std::byte* in, std::size_t in_pitch, std::byte* out, std::size_t out_pitch, std::size_t rows,
                  std::size_t columns) {
  constexpr std::size_t side = 16 / sizeof(Element);
  constexpr auto edges = transpose_by<Element, side, transpose_square<Element>, transpose_one_by_one<Element> >;
  // An output that spans this much will have left the cache before it is read, so fetching its lines would be waste.
  constexpr std::size_t least_uncached_span = 4 << 20;
  const bool has_whole_lines = (reinterpret_cast<std::uintptr_t>(out) | out_pitch) % line_bytes == 0;
  if (!has_whole_lines || columns * out_pitch < least_uncached_span)
    return transpose_by<Element, 4 * side, transpose_lines<Element, false>, edges>(in, in_pitch, out, out_pitch, rows,
                                                                                   columns);
  transpose_by<Element, 4 * side, transpose_lines<Element, true>, edges>(in, in_pitch, out, out_pitch, rows, columns);
  hwy::FlushStream();
}
#endif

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
