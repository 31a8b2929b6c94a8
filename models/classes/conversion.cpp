#include "classes/conversion.hpp"

#include <cctype>

#include "classes/table.hpp"

namespace ferry::models {
namespace {

std::string with_all_replaced(std::string text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
  return text;
}

/// In a source, "*." stands for an expert's number, and a last word must be a whole word.
Pattern source_pattern(const std::string& source) {
  const bool ends_in_word = !source.empty() && std::isalnum(static_cast<unsigned char>(source.back())) != 0;
  return Pattern{with_all_replaced(source, "*.", R"(.*\.)") + (ends_in_word ? R"((?!\w))" : "")};
}

}  // namespace

void Conversion::add(const Value& rules, const std::vector<std::string>& scopes) {
  for (const Value& given : rules.items) {
    if (given.find("special") != nullptr) {
      is_exact_ = false;
      continue;
    }
    Rule rule{scopes, {}, {}};
    std::vector<Value> sources = member(given, "from").items;
    // Of sources that match at one place, the longest wins.
    std::stable_sort(sources.begin(), sources.end(),
                     [](const Value& one, const Value& other) { return one.text.size() > other.text.size(); });
    for (const Value& source : sources) rule.sources.push_back(source_pattern(source.text));
    for (const Value& target : member(given, "to").items) rule.targets.push_back(target.text);
    for (const Value& operation : member(given, "operations").items)
      rule.stacks = rule.stacks || member(operation, "name").text == "MergeModulelist";
    (given.find("operations") != nullptr ? converters_ : renamings_).push_back(std::move(rule));
  }
}

std::vector<std::string> Conversion::Rule::rename(std::string_view name) const {
  const auto scope =
      std::find_if(scopes.begin(), scopes.end(), [name](const auto& one) { return name.starts_with(one); });
  if (scope == scopes.end()) return {};
  name.remove_prefix(scope->size());
  std::optional<Pattern::Match> leftmost;
  for (const Pattern& source : sources) {
    const auto match = source.search(name);
    if (match && (!leftmost || match->whole.data() < leftmost->whole.data())) leftmost = match;
  }
  if (!leftmost) return {};
  // transformers replaces the first place with the matched text, which need not be the place that matched.
  const std::size_t at = name.find(leftmost->whole);
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const std::string& target : targets) {
    names.push_back(concat(*scope, name.substr(0, at), with_all_replaced(target, R"(\1)", leftmost->first_group),
                           name.substr(at + leftmost->whole.size())));
  }
  return names;
}

Loaded Conversion::apply(std::string_view stored_name) const {
  std::string name{stored_name};
  for (const Rule& rule : renamings_) {
    if (std::vector<std::string> renamed = rule.rename(name); !renamed.empty()) name = std::move(renamed.front());
  }
  for (const Rule& rule : converters_) {
    if (std::vector<std::string> names = rule.rename(name); !names.empty())
      return {std::move(names), true, rule.stacks ? rule.sources.size() : 0};
  }
  return {{std::move(name)}};
}

}  // namespace ferry::models
