#include "edit_flags.hpp"

#include <filesystem>

#include "workspace.hpp"

namespace ferry::cli {
namespace {

/// The index of the word that was typed; the first is the default.
std::size_t choice_of(const std::string& typed, std::string_view flag, std::string_view choices) {
  const std::vector<std::string_view> words = split(choices, '|');
  const auto found = std::find(words.begin(), words.end(), typed.empty() ? words.front() : std::string_view{typed});
  if (found != words.end()) return std::size_t(found - words.begin());
  throw Error(Errc::invalid_argument, concat(flag, " cannot be ", quote(typed)), "choose from " + quote_some(words));
}

/// NAME[:KEY=VALUE,...]. A comma starts the next option only if a KEY= follows it, so that a value can hold commas.
EditStep step_of(const std::string& text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  if (colon == 0) throw Error(Errc::invalid_argument, "--transform needs a name", "'ferry plugins' lists them");
  std::vector<std::string> pairs;
  for (const std::string_view piece : split(std::string_view{text}.substr(std::min(colon + 1, text.size())), ',')) {
    if (pairs.empty() || piece.find('=') != std::string_view::npos) {
      pairs.emplace_back(piece);
    } else {
      pairs.back() += concat(',', piece);
    }
  }
  EditStep step{text.substr(0, colon)};
  for (const auto& [key, value] : parse_settings(pairs, "--transform")) {
    if (key == "operand") {
      step.operands.push_back(operand_of(value, "--transform"));
    } else {
      step.settings.emplace_back(key, value);
    }
  }
  return step;
}

}  // namespace

// A path may hold colons itself, and a URL may end with its port.
EditOperand operand_of(const std::string& text, std::string_view flag) {
  const std::size_t colon = text.rfind(':');
  const std::size_t host = text.find("://");
  std::error_code ignored;
  if (colon == std::string::npos || (host != std::string::npos && text.find('/', host + 3) > colon) ||
      std::filesystem::exists(text, ignored))
    return {text};
  double strength = 0;
  const char* last = text.data() + text.size();
  const auto [end, failure] = std::from_chars(text.data() + colon + (text[colon + 1] == '+' ? 2 : 1), last, strength);
  if (failure == std::errc{} && end == last) return {text.substr(0, colon), strength};
  if (!std::filesystem::exists(text.substr(0, colon), ignored)) return {text};
  throw Error(Errc::invalid_argument,
              concat(flag, ": the strength ", quote(text.substr(colon + 1)), " is not a number"),
              "write it like PATH:0.5");
}

std::optional<Edits> edits_of(const EditArguments& typed, const std::string& dtype, const Settings& settings) {
  Edits edits{.includes = typed.includes,
              .excludes = typed.excludes,
              .stripped_prefixes = typed.stripped_prefixes,
              .added_prefix = typed.added_prefix,
              .drop_ties = choice_of(typed.tied, "--tied", "keep|drop") == 1,
              .dtype = dtype,
              .kept = typed.kept,
              .cast_all = typed.casts_all,
              .on_overflow = OnOverflow(choice_of(typed.on_overflow, "--on-overflow", "error|saturate|inf")),
              .metadata = parse_settings(typed.metadata, "--metadata"),
              .settings = settings,
              .layout = typed.layout,
              .from_layout = typed.from_layout,
              .map = typed.map,
              .from_map = typed.from_map};
  for (const auto& [pattern, replacement] : parse_settings(typed.renames, "--rename"))
    edits.renames.push_back({pattern, replacement});
  for (const std::string& text : typed.adapters) edits.adapters.push_back(operand_of(text, "--lora"));
  for (const std::string& text : typed.transforms) edits.steps.push_back(step_of(text));
  const bool has_any = !edits.includes.empty() || !edits.excludes.empty() || !edits.stripped_prefixes.empty() ||
                       !edits.renames.empty() || !edits.added_prefix.empty() || !edits.adapters.empty() ||
                       !edits.steps.empty() || edits.drop_ties || !edits.kept.empty() || edits.cast_all ||
                       edits.on_overflow != OnOverflow::error || !edits.metadata.empty() || !edits.layout.empty() ||
                       !edits.from_layout.empty() || !edits.map.empty() || !edits.from_map.empty();
  return has_any ? std::optional{std::move(edits)} : std::nullopt;
}

}  // namespace ferry::cli
