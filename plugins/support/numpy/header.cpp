#include "numpy/header.hpp"

#include "numpy/literal.hpp"

namespace ferry::numpy {
namespace {

using Kind = Value::Kind;

constexpr std::uint64_t version_bytes = 2;
constexpr std::uint64_t data_alignment = 64;
// NumPy leaves room for the first axis to grow in place.
constexpr std::size_t growth_digits = 21;

const Value& member(const Value& dict, std::string_view key) {
  const Value* value = dict.find(key);
  if (value == nullptr) malformed("its header lacks ", quote(key));
  return *value;
}

Shape shape_in(const Value& dict, const Session& session) {
  const Value& extents = member(dict, "shape");
  const auto is_natural = [](const Value& extent) { return extent.is(Kind::unsigned_integer); };
  if (!extents.is(Kind::tuple) || !std::all_of(extents.items.begin(), extents.items.end(), is_natural))
    malformed("its shape is not a tuple of natural numbers");
  session.check_limit(Limit::rank, extents.items.size(), "its rank");
  Shape shape;
  for (const Value& extent : extents.items) shape.push_back(extent.bits);
  return shape;
}

}  // namespace

std::optional<Header> read_header(const Source& source, std::uint64_t start, const Session& session) {
  std::uint64_t position = start;
  const auto next = [&](std::uint64_t count) {
    source.require(position, count, "the array's header");
    return source.read(std::exchange(position, position + count), count);
  };
  if (source.size() - start < magic.size() || next(magic.size()) != magic) return std::nullopt;

  const std::string version = next(version_bytes);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    throw Error(Errc::unsupported,
                concat("it is .npy version ", std::uint8_t(version[0]), '.', std::uint8_t(version[1]),
                       ", and only 1.0, 2.0 and 3.0 can be read"),
                "look for a newer TensorFerry");
  }
  const std::uint64_t length =
      version[0] == 1 ? load_le<std::uint16_t>(next(2).data()) : load_le<std::uint32_t>(next(4).data());
  source.require(position, length, "the array's header");
  // Every second byte may become a Value.
  session.check_limit(Limit::header_bytes, length / 2 * sizeof(Value), "the header's size in memory");

  const Value dict = parse_literal(next(length), session);
  if (!dict.is(Kind::dict) || dict.entry_count() != 3) malformed("its header is not a dict of three entries");
  const Value& order = member(dict, "fortran_order");
  if (!order.is(Kind::boolean)) malformed("its 'fortran_order' is not True or False");
  return Header{member(dict, "descr"), order.bits != 0, shape_in(dict, session), position};
}

std::string header_bytes(std::string_view descr, ShapeView shape) {
  const std::string extents = shape_text(shape);
  std::string text = concat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
                            extents.substr(1, extents.size() - 2), shape.size() == 1 ? "," : "", "), }");
  if (!shape.empty()) text.append(growth_digits - std::to_string(shape.front()).size(), ' ');

  std::string bytes = concat(magic, '\1', '\0');
  text.append(data_alignment - (bytes.size() + sizeof(std::uint16_t) + text.size() + 1) % data_alignment, ' ');
  text += '\n';
  append_le(bytes, std::uint16_t(text.size()));
  return bytes + text;
}

}  // namespace ferry::numpy
