#include "numpy/literal.hpp"

#include <charconv>

namespace ferry::numpy {
namespace {

class Parser {
 public:
  Parser(std::string_view text, const Session& session) : rest_(text), session_(session) {}

  Value whole() {
    Value parsed = value(0);
    skip_spaces();
    if (!rest_.empty()) fail();
    return parsed;
  }

 private:
  Value value(std::uint64_t depth) {
    if (take("{")) return container(Value::Kind::dict, "}", depth + 1);
    if (take("[")) return container(Value::Kind::list, "]", depth + 1);
    if (take("(")) return container(Value::Kind::tuple, ")", depth + 1);
    if (take("True")) return Value::boolean(true);
    if (take("False")) return Value::boolean(false);
    if (take("None")) return {};
    // Python 2 marks text with a 'u', and long integers with an 'L'.
    if (take("'") || take("u'")) return string('\'');
    if (take("\"") || take("u\"")) return string('"');
    std::uint64_t number = 0;
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (failure != std::errc{}) fail();
    rest_.remove_prefix(std::size_t(end - rest_.data()));
    take("L");
    return Value::unsigned_integer(number);
  }

  Value container(Value::Kind kind, std::string_view closer, std::uint64_t depth) {
    session_.check_limit(Limit::depth, depth, "the depth of its header");
    Value parsed = Value::with_items(kind);
    bool had_comma = true;
    while (!take(closer)) {
      if (!had_comma) fail();
      parsed.items.push_back(value(depth));
      if (kind == Value::Kind::dict) {
        if (!take(":")) fail();
        parsed.items.push_back(value(depth));
      }
      had_comma = take(",");
    }
    // Without a comma, parentheses only group.
    if (kind == Value::Kind::tuple && parsed.items.size() == 1 && !had_comma) return std::move(parsed.items.front());
    return parsed;
  }

  Value string(char quote_mark) {
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != quote_mark) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) fail();
    Value parsed = Value::string(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return parsed;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  [[noreturn]] void fail() const {
    malformed("its header cannot be parsed at ", rest_.empty() ? "its end" : quote(rest_.substr(0, 20)));
  }

  std::string_view rest_;
  const Session& session_;
};

}  // namespace

Value parse_literal(std::string_view text, const Session& session) { return Parser{text, session}.whole(); }

}  // namespace ferry::numpy
