#include "torch/arrays.hpp"

#include <cmath>
#include <numeric>

#include "common/small_floats.hpp"
#include "numpy/descr.hpp"
#include "pickle/payload.hpp"

namespace ferry::torch {
namespace {

using pickle::Kind;
using pickle::Object;

/// NumPy 2 renamed numpy.core to numpy._core.
bool is_made_by(Object object, std::string_view function) {
  const std::string_view maker = object.maker();
  return maker.ends_with(function) &&
         is_one_of(maker.substr(0, maker.size() - function.size()), "numpy.core. numpy._core.");
}

std::optional<numpy::ElementType> element_type(Object dtype) {
  if (dtype.maker() != "numpy.dtype" || !dtype.arguments()[0].is_text()) return std::nullopt;
  const bool is_big_endian = dtype.state().is(Kind::tuple) && dtype.state()[1].equals(">");
  return numpy::parse_descr(concat(is_big_endian ? ">" : "", dtype.arguments()[0].text()));
}

bool holds_text_or_times(Object dtype) {
  return dtype.maker() == "numpy.dtype" && dtype.arguments()[0].is_text() &&
         dtype.arguments()[0].text().find_first_of("USMm") == 0;
}

std::optional<StoredTensor> array_of(Object data, Object dtype, Object shape_tuple, bool is_fortran, Catalog& catalog) {
  const auto type = element_type(dtype);
  const auto payload = pickle::Payload::of(data);
  if (!type && payload && !holds_text_or_times(dtype))
    catalog.warn("NumPy arrays of a type that has no dtype here are no tensors, and stay plain data");
  if (!type || !payload) return std::nullopt;
  catalog.check_limit(Limit::rank, shape_tuple.size(), "an array's rank");
  const Shape shape = shape_tuple.naturals();
  return StoredTensor{type->dtype,
                      shape,
                      is_fortran ? numpy::fortran_strides(shape) : dense_strides(shape),
                      payload->source(byte_size(type->dtype, shape), catalog),
                      0,
                      type->is_big_endian ? unsigned{FERRY_CHUNK_BIG_ENDIAN} : 0U,
                      FERRY_ROLE_NUMPY};
}

void permute(StoredTensor& array, const Shape& order) {
  Shape axes(array.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()))
    malformed("an array has the invalid axis order ", shape_text(order));
  const StoredTensor stored = array;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    array.shape[axis] = stored.shape[order[axis]];
    array.strides[axis] = stored.strides[order[axis]];
  }
}

}  // namespace

std::optional<StoredTensor> find_array(Object object, Catalog& catalog) {
  if (is_made_by(object, "multiarray._reconstruct")) {
    // Subclasses such as masked arrays have more state, which must not be dropped.
    const Object state = object.state();
    if (!state.is(Kind::tuple) || state.size() != 5) return std::nullopt;
    return array_of(state[4], state[2], state[1], state[3].integer() != 0, catalog);
  }
  if (!is_made_by(object, "numeric._frombuffer")) return std::nullopt;
  const Object arguments = object.arguments();
  auto array = array_of(arguments[0], arguments[1], arguments[2], arguments[3].equals("F"), catalog);
  if (array && arguments[3].equals("K") && arguments.size() > 4 && !arguments[4].is(Kind::none))
    permute(*array, arguments[4].naturals());
  return array;
}

std::optional<Value> find_scalar(Object object) {
  if (!is_made_by(object, "multiarray.scalar") || object.arguments().size() != 2) return std::nullopt;
  const auto type = element_type(object.arguments()[0]);
  const auto payload = pickle::Payload::of(object.arguments()[1]);
  if (!type || !payload || type->dtype.name.starts_with('C') || payload->stored_size() > 16) return std::nullopt;
  std::string bytes = payload->read();
  if (bytes.size() != type->dtype.block_bytes)
    malformed("a NumPy scalar has ", bytes.size(), " bytes, not ", type->dtype.block_bytes);
  if (type->is_big_endian) std::reverse(bytes.begin(), bytes.end());
  const char letter = type->dtype.name.front();
  bytes.resize(8, letter == 'I' && std::uint8_t(bytes.back()) >= 0x80 ? '\xFF' : '\0');
  const auto bits = load_le<std::uint64_t>(bytes.data());
  if (letter == 'B') return Value::boolean(bits != 0);
  if (letter == 'U' && bits > INT64_MAX) return Value::unsigned_integer(bits);
  if (letter != 'F') return Value::integer(std::int64_t(bits));
  if (type->dtype == dtype::f16) return Value::real(f16_to_float(std::uint16_t(bits)));
  return Value::real(type->dtype == dtype::f32 ? double{load_le<float>(bytes.data())} : std::bit_cast<double>(bits));
}

}  // namespace ferry::torch
