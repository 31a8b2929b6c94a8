#include "compare/deviation.hpp"

#include <cmath>
#include <limits>

#include "compare/numeric.hpp"

namespace ferry::core {
namespace {

bool is_nan(const Wide& number) { return std::isnan(number.real()) || std::isnan(number.imag()); }
bool is_finite(const Wide& number) { return std::isfinite(number.real()) && std::isfinite(number.imag()); }

// It divides only when the largest relative error grows.
template <class Real>
void add_finite(Deviation& found, Real error, Real size, const Tolerance& tolerance) {
  found.differing_count += error > tolerance.absolute + tolerance.relative * size ? 1 : 0;
  found.absolute_error = std::max(found.absolute_error, double(error));
  if (error > found.relative_error * size) found.relative_error = double(error / size);
}

Deviation deviation_of(const Wide& first, const Wide& second, const Tolerance& tolerance) {
  if (!is_finite(first) || !is_finite(second))
    return first == second || (is_nan(first) && is_nan(second)) ? Deviation{} : Deviation{1, 1};
  Deviation found{.first_squares = double(std::norm(first)),
                  .second_squares = double(std::norm(second)),
                  .difference_squares = double(std::norm(first - second))};
  // In doubles, values on the very edge of the tolerance fall as they do in NumPy.
  if (const long double error = std::abs(first - second); std::isfinite(double(error))) {
    add_finite(found, double(error), double(std::abs(second)), tolerance);
  } else {
    add_finite(found, error, std::abs(second), tolerance);
  }
  return found;
}

Deviation deviation_of_doubles(const Numeric& first_type, ConstBytes first, const Numeric& second_type,
                               ConstBytes second, const Tolerance tolerance) {
  const std::size_t count = first.size() / first_type.type.block_bytes;
  std::array<double, strip_elements> ones;
  std::array<double, strip_elements> others;
  Deviation found;
  Deviation unusual;
  for (std::size_t begin = 0; begin < count; begin += strip_elements) {
    const std::size_t length = std::min(strip_elements, count - begin);
    first_type.widen(&first[begin * first_type.type.block_bytes], ones.data(), length);
    second_type.widen(&second[begin * second_type.type.block_bytes], others.data(), length);
    for (std::size_t at = 0; at < length; ++at) {
      if (const double error = std::abs(ones[at] - others[at]); error <= std::numeric_limits<double>::max())
          [[likely]] {
        add_finite(found, error, std::abs(others[at]), tolerance);
        found.first_squares += ones[at] * ones[at];
        found.second_squares += others[at] * others[at];
        found.difference_squares += error * error;
      } else {
        unusual.merge(deviation_of(Wide{ones[at]}, Wide{others[at]}, tolerance));
      }
    }
  }
  unusual.merge(Deviation{found});
  return unusual;
}

}  // namespace

void Deviation::merge(const Deviation& other) {
  differing_count += other.differing_count;
  not_finite_count += other.not_finite_count;
  absolute_error = std::max(absolute_error, other.absolute_error);
  relative_error = std::max(relative_error, other.relative_error);
  first_squares += other.first_squares;
  second_squares += other.second_squares;
  difference_squares += other.difference_squares;
}

bool is_numeric(const Dtype& type) { return find_numeric(type) != nullptr; }

Deviation deviation_of(const Dtype& first_type, ConstBytes first, const Dtype& second_type, ConstBytes second,
                       const Tolerance& tolerance) {
  const Numeric* one = find_numeric(first_type);
  const Numeric* other = find_numeric(second_type);
  Deviation found;
  if (one == nullptr || other == nullptr) {
    for (std::size_t at = 0; at < first.size(); ++at) found.differing_count += first[at] != second[at] ? 1 : 0;
    return found;
  }
  if (one->fits_double() && other->fits_double()) return deviation_of_doubles(*one, first, *other, second, tolerance);
  for (std::size_t at = 0; at < first.size() / first_type.block_bytes; ++at)
    found.merge(deviation_of(one->at(first, at), other->at(second, at), tolerance));
  return found;
}

}  // namespace ferry::core
