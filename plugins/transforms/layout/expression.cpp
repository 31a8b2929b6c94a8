#include "expression.hpp"

#include <cmath>

#include "expression_parser.hpp"
#include "ferry/tree.hpp"

namespace ferry::layout {
namespace {

using ValueKind = Value::Kind;

bool is_number(const Value& value) { return value.is(ValueKind::integer) || value.is(ValueKind::real); }

double real_of(const Value& value) {
  if (!is_number(value)) malformed(quote(key_text(value)), " is not a number");
  return value.is(ValueKind::real) ? value.as_real() : double(value.as_integer());
}

/// Doubles hold every integer up to here, so one kind of arithmetic serves both.
constexpr double largest_exact = 0x1p53;

Value whole_number(double real) {
  if (std::isnan(real) || std::abs(real) > largest_exact) throw Error(Errc::limit, "a number is too large");
  return Value::integer(std::int64_t(real));
}

bool are_equal(const Value& left, const Value& right) {
  if (is_number(left) && is_number(right)) return real_of(left) == real_of(right);
  return left.kind == right.kind && left.bits == right.bits && left.text == right.text &&
         std::equal(left.items.begin(), left.items.end(), right.items.begin(), right.items.end(), are_equal);
}

/// Also for the functions of two numbers. A result of integers is one too, if it is whole.
Value calculate(std::string_view name, const Value& left_value, const Value& right_value) {
  const double left = real_of(left_value);
  const double right = real_of(right_value);
  if (name == "<") return Value::boolean(left < right);
  if (name == ">") return Value::boolean(left > right);
  if (name == "<=") return Value::boolean(left <= right);
  if (name == ">=") return Value::boolean(left >= right);
  const bool are_integers = left_value.is(ValueKind::integer) && right_value.is(ValueKind::integer);
  const auto number = [are_integers](double real) {
    return are_integers && real == std::floor(real) ? whole_number(real) : Value::real(real);
  };
  if (name == "+") return number(left + right);
  if (name == "-") return number(left - right);
  if (name == "*") return number(left * right);
  if (name == "min") return number(std::min(left, right));
  if (name == "max") return number(std::max(left, right));
  if (name == "pow") return Value::real(std::pow(left, right));
  if (right == 0) malformed("it divides by zero");
  if (name == "/") return number(left / right);
  if (name == "//") return number(std::floor(left / right));
  if (name == "%") return number(left - std::floor(left / right) * right);
  return number(std::ceil(left / right) * right);  // round_up
}

class Evaluator {
 public:
  explicit Evaluator(const Names& names) : names_(names) {}

  Value value_of(const Expression::Term& term) {
    using enum Expression::Term::Kind;
    if (term.kind == literal) return term.literal;
    if (term.kind == variable) {
      Value value = names_.variable(term.name);
      if (value.is(ValueKind::null)) missing = term.name;
      return value;
    }
    if (term.kind == operation && term.name == "if")
      return value_of(term.operands[is_true(value_of(term.operands[0])) ? 1 : 2]);
    if (term.kind == operation && (term.name == "or" || term.name == "and")) {
      Value first = value_of(term.operands[0]);
      return is_true(first) == (term.name == "or") ? first : value_of(term.operands[1]);
    }
    std::vector<Value> operands;
    operands.reserve(term.operands.size());
    for (const Expression::Term& operand : term.operands) operands.push_back(value_of(operand));
    return term.kind == list ? Value::list(std::move(operands)) : apply(term.name, operands);
  }

  std::string missing;  ///< The last variable that was unknown.

 private:
  Value apply(std::string_view name, const std::vector<Value>& operands) const {
    const Value& first = operands.front();
    const Value& last = operands.back();
    if (name == "not") return Value::boolean(!is_true(first));
    if (name == "==" || name == "!=") return Value::boolean(are_equal(first, last) == (name == "=="));
    if (name == "in") {
      const auto is_it = [&first](const Value& item) { return are_equal(first, item); };
      return Value::boolean(std::any_of(last.items.begin(), last.items.end(), is_it));
    }
    if (first.is(ValueKind::null) || last.is(ValueKind::null)) return {};
    if (name == "int") return whole_number(std::trunc(real_of(first)));
    if (name == "float") return Value::real(real_of(first));
    if (name == "len") return first.is(ValueKind::list) ? Value::integer(std::ssize(first.items)) : Value{};
    if (name == "log") return Value::real(std::log(real_of(first)));
    if (name == "item") {
      const bool is_there = first.is(ValueKind::list) && last.is(ValueKind::integer) && last.bits < first.items.size();
      return is_there ? first.items[last.bits] : Value{};
    }
    if (is_one_of(name, "has count least shape same saved given values has_file")) return names_.ask(name, operands);
    return calculate(name, first, last);
  }

  const Names& names_;
};

}  // namespace

bool is_true(const Value& value) {
  return value.is(ValueKind::real) ? value.as_real() != 0
                                   : value.bits != 0 || !value.text.empty() || !value.items.empty();
}

Expression::Expression(std::string text) : text_(std::move(text)), root_(parse_expression(text_)) {}

Value Expression::evaluate(const Names& names) const {
  return within([this] { return "in " + quote(text_); }, [&] { return Evaluator{names}.value_of(root_); });
}

Value Expression::evaluate_known(const Names& names) const {
  Evaluator evaluator{names};
  Value value = within([this] { return "in " + quote(text_); }, [&] { return evaluator.value_of(root_); });
  if (!value.is(ValueKind::null)) return value;
  if (evaluator.missing.empty()) throw Error(Errc::not_found, quote(text_) + " has no value for this checkpoint");
  throw Error(Errc::not_found, concat("the config does not give ", quote(evaluator.missing)),
              "name the model's folder as the source or with --companions, or set the key with --config");
}

std::uint64_t Expression::evaluate_size(const Names& names) const {
  const Value value = evaluate_known(names);
  if (value.is(ValueKind::integer) && value.as_integer() >= 0) return value.bits;
  malformed(quote(text_), " is ", quote(key_text(value)), ", and must be a whole number that is not negative");
}

}  // namespace ferry::layout
