// The steps that every scheme is made of. Each gives a view, and computes nothing until that is read.
#pragma once

#include "codes.hpp"
#include "ferry/view.hpp"
#include "scaled.hpp"

namespace ferry::dequantise {

/// Valid during one call of the transform.
class Decoder {
 public:
  Decoder(const CheckpointView& input, Catalog& catalog) : input_(input), catalog_(catalog) {}

  View stored(std::size_t index) const { return {catalog_, input_, index}; }
  /// F32 that a Tiled computes.
  View computed(const Shape& shape, std::unique_ptr<Tiled> tiled) const;
  View constant(const Shape& shape, float value) const;

  /// The F32 values of integers of 8, 32 or 64 bits, which hold one number each.
  View whole_numbers(const View& integers) const;
  /// The F32 values of any type that `can_widen`.
  View floats(const View& numbers) const;
  /// The same, but U8 is read as E8M0.
  View scale_floats(const View& scales) const;
  /// `shape` has as many rows as `packed`, whose own dtype means nothing.
  View fields(const View& packed, const Shape& shape, Fields fields) const;
  /// From words of [..., rows / 8, columns] to F32 of [..., rows, columns].
  View nibble_rows(const View& words, const NibbleOrder& order, const NibbleTable& table) const;
  /// Adds a number to each 32-bit word, wrapping round.
  View added_to_words(const View& words, std::uint32_t addend) const;

  /// Swaps the last two axes. Unlike View::permute, the result is quick to read a little at a time.
  View transposed(const View& matrices) const;
  /// Likewise for any view whose elements lie far apart.
  View gathered(const View& view) const;

  View scaled(const View& codes, Scaling scaling) const;

 private:
  CheckpointView input_;
  Catalog& catalog_;
  Kernels kernels_ = best_kernels();
};

/// Whether Decoder::floats reads this type.
bool can_widen(const Dtype& type);

}  // namespace ferry::dequantise
