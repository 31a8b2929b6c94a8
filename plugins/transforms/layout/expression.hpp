// The expressions of a map, such as "head_dim or hidden_size / num_attention_heads". They are a small part of Python's.
#pragma once

#include "ferry/value.hpp"

namespace ferry::layout {

/// What the names in an expression stand for. A null value is unknown, and so is whatever is worked out from one.
class Names {
 public:
  virtual ~Names() = default;
  virtual Value variable(const std::string& name) const = 0;
  /// One of the functions that look at the checkpoint or the config, such as has, shape and given.
  virtual Value ask(std::string_view function, const std::vector<Value>& arguments) const = 0;
};

/// As in Python: null, false, 0 and whatever is empty are not.
bool is_true(const Value& value);

class Expression {
 public:
  explicit Expression(std::string text);

  const std::string& text() const { return text_; }
  Value evaluate(const Names& names) const;
  /// Fails for an unknown value, and says which variable is missing.
  Value evaluate_known(const Names& names) const;
  /// Fails unless it is a whole number, and not negative.
  std::uint64_t evaluate_size(const Names& names) const;

  struct Term {
    enum class Kind { literal, variable, list, call, operation };
    Kind kind;
    std::string name = {};  ///< Of the variable, the function or the operator.
    Value literal = {};
    std::vector<Term> operands = {};
  };

 private:
  std::string text_;
  Term root_;
};

}  // namespace ferry::layout
