#include "context/session.hpp"

#include "ferry/spelling.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t most_notices = 100;

const char* flag_for(std::uint32_t direction) { return direction == FERRY_OPTION_READ ? "-i" : "-o"; }

/// The value in the spelling that the option declares.
std::string checked_value(const ferry_option& option, const std::string& value) {
  const auto listed = split(option.values, '|');
  if (listed.size() < 2) return value;
  const std::string lowered = lower_case(value);
  if (view(option.values) == "true|false") {
    if (is_one_of(lowered, "1 yes on")) return "true";
    if (is_one_of(lowered, "0 no off")) return "false";
  }
  for (const std::string_view choice : listed) {
    if (lower_case(choice) == lowered) return std::string{choice};
  }
  throw Error(Errc::invalid_argument, concat("option ", quote(option.name), " cannot be ", quote(value)),
              choice_hint("", {listed.begin(), listed.end()}));
}

/// The declared name that was meant, which may have hyphens where `typed` has underscores. `what` starts the error.
std::string declared_name(const std::string& typed, const std::set<std::string>& declared, std::string_view what) {
  std::string name = typed;
  if (!declared.contains(name)) std::replace(name.begin(), name.end(), '_', '-');
  if (declared.contains(name)) return name;
  throw Error(Errc::invalid_argument, concat(what, ' ', quote(typed)),
              declared.empty() ? "it takes none" : choice_hint(name, {declared.begin(), declared.end()}));
}

}  // namespace

Session::Session(Context& context, std::uint32_t direction, const Settings& settings, Mode mode)
    : context_(context), direction_(direction), mode_(mode) {
  std::set<std::string> declared;
  for (const Extension* extension : context.registry.all()) {
    for (const ferry_option& option : extension->options) {
      if ((option.direction & direction) != 0) declared.insert(option.name);
    }
  }
  for (const auto& [typed, value] : settings)
    settings_[declared_name(typed, declared, concat("there is no option ", flag_for(direction)))] = value;
  involve(context.registry.require(ExtensionKind::core, "core"));
}

void Session::involve(const Extension& extension) {
  for (const ferry_option& option : extension.options) {
    const auto setting = settings_.find(option.name);
    if ((option.direction & direction_) == 0 || setting == settings_.end()) continue;
    // Values already handed out must stay where they are.
    if (std::string value = checked_value(option, setting->second); value != setting->second) {
      setting->second = std::move(value);
    }
    used_.insert(option.name);
  }
}

Session::StepOptions::StepOptions(Session& session, const Extension& transform, const Settings& settings)
    : session_(session) {
  std::set<std::string> declared;
  for (const ferry_option& option : transform.options) declared.insert(option.name);
  std::map<std::string_view, std::string_view> checked;
  for (const auto& [typed, value] : settings) {
    const std::string name =
        declared_name(typed, declared, concat("the transform ", quote(transform.name), " has no option"));
    for (const ferry_option& option : transform.options) {
      if (name == option.name) checked[session.keep(name)] = session.keep(checked_value(option, value));
    }
  }
  session.step_settings_ = std::move(checked);
}

std::optional<std::string_view> Session::option(std::string_view name) const {
  if (const auto of_step = step_settings_.find(name); of_step != step_settings_.end()) return of_step->second;
  const auto found = settings_.find(name);
  return found == settings_.end() ? std::nullopt : std::optional<std::string_view>{found->second};
}

void Session::notice(std::uint32_t level, std::string_view text) {
  if (level == FERRY_NOTICE_FLAW && on_flaw) return on_flaw(text);
  level = std::min<std::uint32_t>(level, FERRY_NOTICE_WARNING);
  if (mode_ != Mode::normal || said_.size() > most_notices || !said_.emplace(text).second) return;
  context_.notice(level, said_.size() > most_notices ? "further notices are not shown" : text);
}

void Session::record_global(const std::string& dotted_name, std::uint32_t verdict) {
  if (met_.insert(concat(verdict, dotted_name)).second) globals_.emplace_back(dotted_name, verdict);
}

std::uint32_t Session::admit_global(std::string_view module, std::string_view name) {
  const std::uint32_t verdict = context_.policy.judge(module, name);
  const std::string dotted = concat(module, '.', name);
  record_global(dotted, verdict);
  if (mode_ == Mode::scanning) return verdict;
  if (verdict == FERRY_VERDICT_DENY) {
    throw Error(Errc::denied, concat("refused: its pickle names ", quote(dotted), ", which can run code"),
                "nothing was run; do not load this file in Python, and get the weights from a source that you trust");
  }
  if (verdict == FERRY_VERDICT_CODE && context_.policy.strict) {
    throw Error(Errc::denied, concat("refused: its pickle holds code, as ", quote(dotted), " shows"),
                "drop --strict to take its weights and leave the code out; nothing is run either way");
  }
  if (verdict == FERRY_VERDICT_INERT && context_.policy.strict) {
    throw Error(Errc::denied, concat("refused: its pickle names ", quote(dotted), ", which is not a known data type"),
                concat("pass --allow ", printable(dotted), ", or drop --strict to keep it as plain data"));
  }
  return verdict;
}

void Session::conclude(Session* outer) {
  std::vector<std::string_view> inert;
  std::vector<std::string_view> code;
  for (const auto& [name, verdict] : globals_) {
    if (verdict == FERRY_VERDICT_CODE) code.push_back(name);
    if (verdict == FERRY_VERDICT_INERT) inert.push_back(name);
  }
  if (!code.empty()) {
    warn(concat("the file holds code, which loading it in Python would run (", quote_some(code),
                "); it was not run, and is left out"));
  }
  if (!inert.empty()) warn("unknown pickle globals were kept as plain data, and not run: " + quote_some(inert, 8));
  if (outer != nullptr) return outer->used_.insert(used_.begin(), used_.end());
  for (const auto& setting : settings_) {
    if (!is_unused(setting.first)) continue;
    warn(concat("option ", flag_for(direction_), ' ', quote(setting.first), " does not apply to this format"));
  }
}

}  // namespace ferry::core
