// Reading the elements of any numeric dtype as numbers.
#pragma once

#include <complex>

#include "ferry/dtype.hpp"
#include "io/source.hpp"

namespace ferry::core {

/// Two strips of this many doubles stay in the L1 cache.
inline constexpr std::size_t strip_elements = 1024;

/// Holds any element exactly, 64-bit integers included.
using Wide = std::complex<long double>;

struct Numeric {
  Dtype type;
  /// Converts elements, or the parts of complex ones. It rounds 64-bit integers.
  void (*widen)(const std::byte* in, double* out, std::size_t count);
  bool is_complex = false;

  bool fits_double() const { return !is_complex && type != dtype::i64 && type != dtype::u64; }
  Wide at(ConstBytes elements, std::size_t index) const;
};

/// Null if the type's elements cannot be read as numbers.
const Numeric* find_numeric(const Dtype& type);

}  // namespace ferry::core
