#include "expression_parser.hpp"

#include <cctype>

#include "ferry/spelling.hpp"

namespace ferry::layout {
namespace {

using Term = Expression::Term;

/// This bounds the depth of the tree, and of the parser's recursion.
constexpr std::size_t longest_expression = 500;

struct Function {
  std::string_view name;
  std::size_t argument_count;
};
constexpr auto functions = std::to_array<Function>({{"int", 1},
                                                    {"float", 1},
                                                    {"len", 1},
                                                    {"min", 2},
                                                    {"max", 2},
                                                    {"round_up", 2},
                                                    {"pow", 2},
                                                    {"log", 1},
                                                    {"item", 2},
                                                    {"given", 1},
                                                    {"values", 1},
                                                    {"has", 1},
                                                    {"count", 1},
                                                    {"least", 1},
                                                    {"shape", 2},
                                                    {"same", 2},
                                                    {"saved", 1},
                                                    {"has_file", 1}});

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

template <class... Terms>
Term operation(std::string_view name, Terms... operands) {
  Term term{Term::Kind::operation, std::string{name}};
  (term.operands.push_back(std::move(operands)), ...);
  return term;
}

Term literal(Value value) { return {Term::Kind::literal, {}, std::move(value)}; }

/// Each method reads one level of precedence, from the loosest to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : rest_(text) {}

  Term whole() {
    Term term = choice();
    skip_spaces();
    if (!rest_.empty()) fail("an operator");
    return term;
  }

 private:
  Term choice() {
    Term first = chain({"or"}, &ExpressionParser::conjunction);
    if (!take("if")) return first;
    Term condition = chain({"or"}, &ExpressionParser::conjunction);
    expect("else");
    return operation("if", std::move(condition), std::move(first), choice());
  }
  Term conjunction() { return chain({"and"}, &ExpressionParser::negation); }
  Term negation() {
    if (take("not")) return operation("not", negation());
    return chain({"==", "!=", "<=", ">=", "<", ">", "in"}, &ExpressionParser::sum);
  }
  Term sum() { return chain({"+", "-"}, &ExpressionParser::product); }
  Term product() { return chain({"*", "//", "/", "%"}, &ExpressionParser::atom); }

  Term chain(std::initializer_list<std::string_view> operators, Term (ExpressionParser::*operand)()) {
    Term left = (this->*operand)();
    for (;;) {
      const auto* found = std::find_if(operators.begin(), operators.end(), [this](auto one) { return take(one); });
      if (found == operators.end()) return left;
      Term right = (this->*operand)();
      left = operation(*found, std::move(left), std::move(right));
    }
  }

  Term atom() {
    if (take("-")) return operation("-", literal(Value::integer(0)), atom());
    if (take("[")) return {Term::Kind::list, {}, {}, terms_up_to("]")};
    if (take("(")) {
      Term inner = choice();
      expect(")");
      return inner;
    }
    if (take("'")) {
      const std::string_view text = take_while([](char letter) { return letter != '\''; });
      expect("'");
      return literal(Value::string(text));
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_.front())) != 0) return number();
    const std::string_view word = take_while(is_in_word);
    if (word.empty()) fail("a number or a name");
    if (word == "true" || word == "false") return literal(Value::boolean(word == "true"));
    if (word == "null") return literal({});
    return take("(") ? call(word) : Term{Term::Kind::variable, std::string{word}};
  }

  Term number() {
    double real = 0;
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real);
    if (failure != std::errc{}) fail("a smaller number");
    const std::string_view text = rest_.substr(0, std::size_t(end - rest_.begin()));
    rest_.remove_prefix(text.size());
    const auto integer = parse_number<std::int64_t>(text);
    return literal(integer ? Value::integer(*integer) : Value::real(real));
  }

  Term call(std::string_view name) {
    Term term{Term::Kind::call, std::string{name}, {}, terms_up_to(")")};
    std::vector<std::string> known;
    for (const Function& function : functions) {
      known.emplace_back(function.name);
      if (function.name != name) continue;
      if (term.operands.size() != function.argument_count)
        malformed(quote(name), " takes ", count_of(function.argument_count, "argument"));
      return term;
    }
    throw Error(Errc::malformed, "there is no function " + quote(name), choice_hint(name, known));
  }

  std::vector<Term> terms_up_to(std::string_view closer) {
    std::vector<Term> terms;
    while (!take(closer)) {
      if (!terms.empty()) expect(",");
      terms.push_back(choice());
    }
    return terms;
  }

  template <class Test>
  std::string_view take_while(const Test& test) {
    const std::string_view taken{rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), test)};
    rest_.remove_prefix(taken.size());
    return taken;
  }
  void skip_spaces() {
    take_while([](char letter) { return letter == ' ' || letter == '\n' || letter == '\t'; });
  }

  bool take(std::string_view token) {
    skip_spaces();
    const bool goes_on = rest_.size() > token.size() && is_in_word(token.back()) && is_in_word(rest_[token.size()]);
    if (!rest_.starts_with(token) || goes_on) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!take(token)) fail(quote(token));
  }
  [[noreturn]] void fail(std::string_view wanted) const {
    malformed("expected ", wanted, rest_.empty() ? " at the end" : " before " + quote(rest_));
  }

  std::string_view rest_;
};

}  // namespace

Term parse_expression(std::string_view text) {
  if (text.size() > longest_expression)
    throw Error(Errc::limit, concat("an expression may have ", longest_expression, " characters"),
                "name its parts under 'sizes'");
  return within([&] { return "in " + quote(text); }, [&] { return ExpressionParser{text}.whole(); });
}

}  // namespace ferry::layout
