#include "json/widths.hpp"

namespace ferry::core {

std::string width_name(const Value& number) {
  const std::string name = concat(number.is(Value::Kind::real)      ? 'f'
                                  : number.is(Value::Kind::integer) ? 'i'
                                                                    : 'u',
                                  number.width);
  return is_one_of(name, width_names) ? name : "";
}

Value with_width(const Value& number, std::string_view name) {
  if (!is_one_of(name, width_names)) malformed("unknown type ", quote(name));
  const auto width = std::uint16_t(std::stoi(std::string{name.substr(1)}));
  const bool is_signed = number.is(Value::Kind::integer);
  if (name.front() == 'f' && (is_signed || number.is(Value::Kind::real))) {
    const double real = is_signed ? double(number.as_integer()) : number.as_real();
    return Value::real(width == 32 ? double(float(real)) : real, width);
  }
  const bool negative = is_signed && number.as_integer() < 0;
  const int needed = int(std::bit_width(negative ? ~number.bits : number.bits));
  if (name.front() == 'i' && is_signed && needed < width) return Value::integer(number.as_integer(), width);
  if (name.front() == 'u' && (is_signed || number.is(Value::Kind::unsigned_integer)) && !negative && needed <= width) {
    return Value::unsigned_integer(number.bits, width);
  }
  malformed("a value does not fit the type ", quote(name));
}

}  // namespace ferry::core
