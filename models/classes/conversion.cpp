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

/// The number that "*" stood for. It ends the word that has as many dots after it as "*" has in the source.
std::optional<std::uint64_t> number_in(std::string_view matched, std::string_view source) {
  const std::size_t star = source.find("*.");
  if (star == std::string_view::npos) return std::nullopt;
  for (auto dots = std::count(source.begin() + star, source.end(), '.'); dots > 0; --dots)
    matched = matched.substr(0, matched.rfind('.'));
  return parse_number<std::uint64_t>(matched.substr(matched.find_last_not_of("0123456789") + 1));
}

}  // namespace

Conversion::Way::Way(const Value& given) {
  for (const Value& source : member(given, "from").items)
    sources.push_back(source_pattern(source_texts.emplace_back(source.text)));
  for (const Value& target : member(given, "to").items) targets.push_back(target.text);
}

void Conversion::add(const Value& rules, const std::vector<std::string>& scopes) {
  for (const Value& given : rules.items) {
    changes_on_saving_ = changes_on_saving_ || given.find("saving") != nullptr;
    if (given.find("special") != nullptr) {
      is_exact_ = false;
      continue;
    }
    Rule rule{scopes, Way{given}, Way{member(given, "saving")}, member(given, "operations")};
    (given.find("operations") != nullptr ? converters_ : renamings_).push_back(std::move(rule));
  }
}

Conversion::Renamed Conversion::Way::rename(std::string_view name, const std::vector<std::string>& scopes) const {
  const auto scope =
      std::find_if(scopes.begin(), scopes.end(), [name](const auto& one) { return name.starts_with(one); });
  if (scope == scopes.end()) return {};
  name.remove_prefix(scope->size());
  Renamed renamed;
  std::optional<Pattern::Match> leftmost;
  for (std::size_t source = 0; source < sources.size(); ++source) {
    const auto match = sources[source].search(name);
    if (!match || (leftmost && match->whole.data() > leftmost->whole.data())) continue;
    // Of sources that match at one place, the longest wins.
    if (leftmost && match->whole.data() == leftmost->whole.data() &&
        source_texts[source].size() <= source_texts[renamed.source].size())
      continue;
    leftmost = match;
    renamed.source = source;
  }
  if (!leftmost) return {};
  renamed.number = number_in(leftmost->whole, source_texts[renamed.source]);
  // transformers replaces the first place with the matched text, which need not be the place that matched.
  const std::size_t at = name.find(leftmost->whole);
  for (const std::string& target : targets) {
    renamed.names.push_back(concat(*scope, name.substr(0, at),
                                   with_all_replaced(target, R"(\1)", leftmost->first_group),
                                   name.substr(at + leftmost->whole.size())));
  }
  return renamed;
}

Loaded Conversion::apply(std::string_view stored_name) const {
  std::string name{stored_name};
  for (const Rule& rule : renamings_) {
    if (Renamed renamed = rule.loading.rename(name, rule.scopes); !renamed.names.empty())
      name = std::move(renamed.names.front());
  }
  for (const Rule& rule : converters_) {
    Renamed renamed = rule.loading.rename(name, rule.scopes);
    if (renamed.names.empty()) continue;
    const auto stacks = [](const Value& operation) { return member(operation, "name").text == "MergeModulelist"; };
    const std::size_t part_count = rule.loading.sources.size();
    const bool is_stacked = std::any_of(rule.operations.items.begin(), rule.operations.items.end(), stacks);
    return {std::move(renamed.names),
            true,
            is_stacked ? part_count : 0,
            false,
            &rule.operations,
            renamed.source,
            part_count,
            renamed.number};
  }
  return {{std::move(name)}};
}

std::vector<std::string> Conversion::revert(std::string_view loaded_name) const {
  std::vector<std::string> names;
  for (auto rule = converters_.rbegin(); rule != converters_.rend() && names.empty(); ++rule)
    names = rule->saving.rename(loaded_name, rule->scopes).names;
  if (names.empty()) names.emplace_back(loaded_name);
  for (std::string& name : names) {
    for (std::size_t left = renamings_.size(); left > 0; --left) {
      const Rule& rule = renamings_[left - 1];
      if (Renamed renamed = rule.saving.rename(name, rule.scopes); !renamed.names.empty())
        name = std::move(renamed.names.front());
    }
  }
  return names;
}

}  // namespace ferry::models
