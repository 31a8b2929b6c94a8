#include "classes/pattern.hpp"

#include <re2/re2.h>

#include <cctype>
#include <mutex>
#include <vector>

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

/// The longest run of letters, digits and underscores that every match contains; empty if none is certain.
std::string_view required_word(std::string_view syntax) {
  const auto is_in_word = [](char one) { return std::isalnum(static_cast<unsigned char>(one)) != 0 || one == '_'; };
  if (syntax.find(R"(\])") != std::string_view::npos) return {};
  std::string_view longest;
  for (std::size_t at = 0; at < syntax.size();) {
    const std::string_view rest = syntax.substr(at);
    // Alternatives, flags, counts and escapes with digits would each need a parser.
    const bool is_flag = rest.starts_with("(?") && rest.size() > 2 && is_in_word(rest[2]);
    const bool is_long_escape = rest.starts_with('\\') && rest.find_first_of("0123456789xpPQ") == 1;
    if (rest.starts_with('|') || rest.starts_with('{') || is_flag || is_long_escape) return {};
    const auto length = std::size_t(std::find_if_not(rest.begin(), rest.end(), is_in_word) - rest.begin());
    if (length == 0) {
      at += rest.starts_with('(') ? group_length(rest) : atom_length(rest);
      continue;
    }
    const bool is_last_optional = length < rest.size() && (rest[length] == '?' || rest[length] == '*');
    if (const std::size_t certain = length - (is_last_optional ? 1 : 0); certain > longest.size())
      longest = rest.substr(0, certain);
    at += length;
  }
  return longest;
}

}  // namespace

/// RE2 has no lookahead or lookbehind. Each becomes an empty group here, and is tested where that group matched.
class Pattern::Compiled {
 public:
  explicit Compiled(std::string_view python_syntax);

  std::optional<Match> search(std::string_view text) const;

 private:
  struct Lookaround {
    std::size_t group;
    bool is_behind;
    bool is_negative;
    std::shared_ptr<const RE2> expression;

    bool holds(std::string_view text, std::size_t at) const;
  };

  std::shared_ptr<const RE2> expression_;
  std::vector<Lookaround> lookarounds_;
  std::size_t group_count_ = 0;
  std::size_t first_group_ = 0;  ///< The first that is no lookaround; 0 if there is none.
};

struct Pattern::OnDemand {
  std::string syntax;
  std::mutex mutex;
  std::optional<Compiled> compiled;

  const Compiled& get() {
    const std::lock_guard lock{mutex};
    return compiled ? *compiled : compiled.emplace(syntax);
  }
};

Pattern::Pattern(std::string_view python_syntax)
    : required_word_(required_word(python_syntax)), on_demand_(std::make_shared<OnDemand>()) {
  on_demand_->syntax = python_syntax;
}

std::optional<Pattern::Match> Pattern::search(std::string_view text) const {
  if (text.empty() || text.size() > longest_searched_name || text.find(required_word_) == std::string_view::npos)
    return std::nullopt;
  return on_demand_->get().search(text);
}

Pattern::Compiled::Compiled(std::string_view python_syntax) {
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

bool Pattern::Compiled::Lookaround::holds(std::string_view text, std::size_t at) const {
  const std::string_view before = text.substr(0, at);
  const bool is_found =
      is_behind ? expression->Match({before.data(), before.size()}, 0, at, RE2::UNANCHORED, nullptr, 0)
                : expression->Match({text.data(), text.size()}, at, text.size(), RE2::ANCHOR_START, nullptr, 0);
  return is_found != is_negative;
}

std::optional<Pattern::Match> Pattern::Compiled::search(std::string_view text) const {
  const re2::StringPiece piece{text.data(), text.size()};
  // Most names match no rule, which RE2 finds much sooner when it is asked for no groups.
  if (!expression_->Match(piece, 0, text.size(), RE2::UNANCHORED, nullptr, 0)) return std::nullopt;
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
