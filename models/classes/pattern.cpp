#include "classes/pattern.hpp"

#include <re2/re2.h>

#include "ferry/error.hpp"

namespace ferry::models {
namespace {

// A failed lookaround restarts the search, which is quadratic. No class has a name of nearly this length.
constexpr std::size_t longest_searched_name = 512;

std::shared_ptr<const RE2> compile(const std::string& syntax, std::string_view original) {
  RE2::Options options{RE2::Latin1};
  options.set_log_errors(false);
  auto expression = std::make_shared<const RE2>(syntax, options);
  if (expression->ok()) return expression;
  throw Error(Errc::invalid_argument, concat("the table of models has the bad pattern ", quote(original), ": ",
                                             printable(expression->error())));
}

/// The length of the escape, the [set] or the single character that `syntax` starts with.
std::size_t atom_length(std::string_view syntax) {
  if (syntax.starts_with('[')) return std::min(syntax.find(']', 2), syntax.size() - 1) + 1;
  return std::min<std::size_t>(syntax.starts_with('\\') ? 2 : 1, syntax.size());
}

/// The length of the group that `syntax` starts with, parentheses included.
std::size_t group_length(std::string_view syntax) {
  std::size_t at = 1;
  for (std::size_t depth = 1; depth > 0 && at < syntax.size(); at += atom_length(syntax.substr(at))) {
    if (syntax[at] == '(') ++depth;
    if (syntax[at] == ')') --depth;
  }
  return at;
}

}  // namespace

Pattern::Pattern(std::string_view python_syntax) {
  std::string plain;
  for (std::string_view rest = python_syntax; !rest.empty();) {
    const bool is_behind = rest.starts_with("(?<!") || rest.starts_with("(?<=");
    if (is_behind || rest.starts_with("(?!") || rest.starts_with("(?=")) {
      const std::size_t opening = is_behind ? 4 : 3;
      const std::size_t length = group_length(rest);
      const std::string inner = concat("(?:", rest.substr(opening, length - opening), is_behind ? "$" : "");
      lookarounds_.push_back({++group_count_, is_behind, rest[opening - 1] == '!', compile(inner, python_syntax)});
      plain += "()";
      rest.remove_prefix(length);
      continue;
    }
    if (rest.starts_with('(') && !rest.starts_with("(?")) {
      ++group_count_;
      if (first_group_ == 0) first_group_ = group_count_;
    }
    plain += rest.substr(0, atom_length(rest));
    rest.remove_prefix(atom_length(rest));
  }
  expression_ = compile(plain, python_syntax);
}

bool Pattern::Lookaround::holds(std::string_view text, std::size_t at) const {
  const std::string_view before = text.substr(0, at);
  const bool is_found =
      is_behind ? expression->Match({before.data(), before.size()}, 0, at, RE2::UNANCHORED, nullptr, 0)
                : expression->Match({text.data(), text.size()}, at, text.size(), RE2::ANCHOR_START, nullptr, 0);
  return is_found != is_negative;
}

std::optional<Pattern::Match> Pattern::search(std::string_view text) const {
  const re2::StringPiece piece{text.data(), text.size()};
  // Most names match no rule, which RE2 finds much sooner when it is asked for no groups.
  if (text.empty() || text.size() > longest_searched_name ||
      !expression_->Match(piece, 0, text.size(), RE2::UNANCHORED, nullptr, 0))
    return std::nullopt;
  std::vector<re2::StringPiece> groups(group_count_ + 1);
  const auto offset_of = [&](std::size_t group) { return std::size_t(groups[group].data() - text.data()); };
  const auto text_of = [&](std::size_t group) { return std::string_view{groups[group].data(), groups[group].size()}; };
  const auto holds = [&](const Lookaround& one) {
    return groups[one.group].data() == nullptr || one.holds(text, offset_of(one.group));
  };
  for (std::size_t from = 0; from <= text.size(); from = offset_of(0) + 1) {
    if (!expression_->Match(piece, from, text.size(), RE2::UNANCHORED, groups.data(), int(groups.size()))) break;
    if (std::all_of(lookarounds_.begin(), lookarounds_.end(), holds)) return Match{text_of(0), text_of(first_group_)};
  }
  return std::nullopt;
}

}  // namespace ferry::models
