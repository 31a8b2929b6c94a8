#include "classes/formula.hpp"

#include "classes/table.hpp"

namespace ferry::models {
namespace {

std::optional<std::int64_t> operand_of(std::string_view word, const Value& config) {
  if (const auto number = parse_number<std::int64_t>(word)) return number;
  const Value* value = &config;
  for (const std::string_view key : split(word, '.')) value = &member(*value, key);
  return value->is(Value::Kind::integer) && value->as_integer() > 0 ? std::optional{value->as_integer()} : std::nullopt;
}

std::optional<std::int64_t> calculate(char sign, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (sign == '/') return left >= 0 && right > 0 ? std::optional{left / right} : std::nullopt;
  const bool overflows = sign == '+'   ? __builtin_add_overflow(left, right, &result)
                         : sign == '-' ? __builtin_sub_overflow(left, right, &result)
                                       : __builtin_mul_overflow(left, right, &result);
  return overflows ? std::nullopt : std::optional{result};
}

/// Many classes divide the width among the heads only if the config has no head_dim, which their default config lacks.
/// The table cannot tell those from the ones that ignore the key.
bool may_be_overridden(std::string_view formula, const Value& config) {
  constexpr std::string_view head_size = "hidden_size num_attention_heads /";
  const auto stated = operand_of("head_dim", config);
  const auto width = operand_of("hidden_size", config);
  const auto heads = operand_of("num_attention_heads", config);
  return formula.find(head_size) != std::string_view::npos && stated && width && heads && *stated != *width / *heads;
}

}  // namespace

std::optional<std::uint64_t> evaluate(std::string_view formula, const Value& config) {
  if (may_be_overridden(formula, config)) return std::nullopt;
  std::vector<std::int64_t> stack;
  for (const std::string_view word : split(formula, ' ')) {
    std::optional<std::int64_t> result;
    if (word.size() > 1 || word.find_first_of("+-*/") != 0) {
      result = operand_of(word, config);
    } else if (stack.size() >= 2) {
      result = calculate(word[0], stack[stack.size() - 2], stack.back());
      stack.resize(stack.size() - 2);
    }
    if (!result) return std::nullopt;
    stack.push_back(*result);
  }
  return stack.size() == 1 && stack[0] >= 0 ? std::optional{std::uint64_t(stack[0])} : std::nullopt;
}

}  // namespace ferry::models
