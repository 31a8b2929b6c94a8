#include "syntax.hpp"

#include "ferry/spelling.hpp"
#include "ferry/url.hpp"

namespace ferry::cli {
namespace {

/// A slip of the fingers, or else the one name that it is the start of.
std::string meant_by(std::string typed, const std::vector<std::string>& names) {
  std::replace(typed.begin(), typed.end(), '_', '-');
  if (std::string near = nearest(typed, names); !near.empty()) return near;
  const auto begins_so = [&](const std::string& name) { return name.starts_with(typed); };
  return std::count_if(names.begin(), names.end(), begins_so) == 1
             ? *std::find_if(names.begin(), names.end(), begins_so)
             : "";
}

/// Dashes would count as letters in common.
std::string option_meant_by(std::string_view typed, const Syntax& verb) {
  std::vector<std::string> names;
  for (const Syntax::Option& option : verb.options) {
    if (option.names.back().starts_with("--")) names.push_back(option.names.back().substr(2));
  }
  const std::string name =
      meant_by(std::string{typed.substr(std::min(typed.find_first_not_of('-'), typed.size()))}, names);
  return name.empty() ? "" : "--" + name;
}

}  // namespace

Error usage_error(const std::string& message, const Syntax& command, const std::vector<std::string>& unexpected,
                  const std::vector<std::string>& verbs) {
  const Syntax* verb = &command;
  std::string typed = command.name;
  for (const std::string& name : verbs) {
    verb = &*std::find_if(verb->verbs.begin(), verb->verbs.end(), [&](const Syntax& one) { return one.name == name; });
    typed += ' ' + name;
  }
  const auto error = [&](const std::string& what, const std::string& meant) {
    return Error(Errc::invalid_argument, what,
                 concat(meant.empty() ? "" : concat("did you mean ", quote(meant), "? "), "see '", typed, " --help'"));
  };
  const auto is_option = [](const std::string& word) { return word.starts_with('-') && word != "-" && word != "--"; };
  const auto is_word = [](const std::string& word) { return word != "--"; };
  const auto word = std::find_if(unexpected.begin(), unexpected.end(), is_word);
  if (word == unexpected.end()) return error(message, "");
  if (!verb->verbs.empty() && !is_option(*word)) {
    std::vector<std::string> names;
    names.reserve(verb->verbs.size());
    for (const Syntax& one : verb->verbs) names.push_back(one.name);
    return error("there is no verb " + quote(without_secrets(*word)), meant_by(*word, names));
  }
  // A mistyped option's value is taken for an operand, so the option is the cause wherever it stands.
  const auto option = std::find_if(word, unexpected.end(), is_option);
  if (option == unexpected.end()) return error(quote(without_secrets(*word)) + " is one argument too many", "");
  const std::string name = option->substr(0, option->find('='));
  return error("there is no option " + quote(name), option_meant_by(name, *verb));
}

}  // namespace ferry::cli
