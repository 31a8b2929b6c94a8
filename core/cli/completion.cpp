#include "completion.hpp"

#include "ferry/spelling.hpp"
#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

/// What may follow an option, or stand as an operand.
struct Choices {
  bool are_files = false;
  std::string words = {};  ///< Separated by spaces.

  /// A plugin's text must mean nothing to a shell.
  void add(std::string_view word) {
    const bool is_plain =
        lower_case(word).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._=-") == std::string::npos;
    if (is_plain && !is_one_of(word, words)) words += concat(words.empty() ? "" : " ", word);
  }
};

struct Verb {
  std::string path;  ///< "ferry plugins check"
  const Syntax* syntax;
};

class Completer {
 public:
  Completer(const Syntax& command, std::vector<ferry_extension_info> extensions) : extensions_(std::move(extensions)) {
    collect(command, command.name);
  }

  std::string bash() const {
    std::string cases;
    for (const Verb& verb : verbs_) {
      std::string names;
      for (const Syntax::Option& option : verb.syntax->options) {
        for (const std::string& name : option.names) {
          names += ' ' + name;
          if (!option.value.empty())
            cases += concat("    '", verb.path, ':', name, "') ", bash_action(choices_for(option)), " ;;\n");
        }
      }
      cases += concat("    '", verb.path, ":'*) if [[ $word == -* ]]; then words='", names.substr(1), "'; else ",
                      bash_action(operands_of(*verb.syntax)), "; fi ;;\n");
    }
    return concat(R"(_ferry() {
  local word=$2 verb=ferry words= earlier
  for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$verb $earlier" in )",
                  all_paths(), R"x() verb+=" $earlier" ;; esac
  done
  case "$verb:$3" in
)x",
                  cases, R"x(  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}
complete -F _ferry ferry
)x");
  }

  std::string zsh() const {
    std::string script = "#compdef ferry\n";
    for (const Verb& verb : verbs_) {
      script += concat(zsh_function(verb.path), "() {\n  local line state\n  _arguments");
      for (const Syntax::Option& option : verb.syntax->options) {
        const std::string value = option.value.empty() ? "" : concat(": :", zsh_action(choices_for(option)));
        for (const std::string& name : option.names)
          script += " \\\n    " + single_quoted(concat('*', name, '[', backslashed(option.help, "[]"), ']', value));
      }
      if (verb.syntax->verbs.empty()) {
        script += concat(" \\\n    '*: :", zsh_action(operands_of(*verb.syntax)), "'\n}\n");
      } else {
        script += concat(" \\\n    '1: :", zsh_action(operands_of(*verb.syntax)), "' '*:: :->verb' && return\n",
                         "  [[ $state == verb ]] && (( $+functions[", zsh_function(verb.path), "_$line[1]] )) && ",
                         zsh_function(verb.path), "_$line[1]\n}\n");
      }
    }
    return script + "if [[ $funcstack[1] == _ferry ]]; then _ferry \"$@\"; else compdef _ferry ferry; fi\n";
  }

  std::string fish() const {
    std::string script = concat(R"(function __ferry_verb_is
  set -l verb ferry
  for earlier in (commandline -opc)[2..]
    contains -- "$verb $earlier" )",
                                all_paths(" "), R"( && set verb "$verb $earlier"
  end
  test $verb = $argv[1]
end
complete -c ferry -f
)");
    for (const Verb& verb : verbs_) {
      const std::string start = concat("complete -c ferry -n '__ferry_verb_is \"", verb.path, "\"'");
      for (const Syntax& inner : verb.syntax->verbs)
        script += concat(start, " -a ", inner.name, " -d ", single_quoted(inner.summary), '\n');
      if (!verb.syntax->operands.empty()) script += concat(start, fish_action(operands_of(*verb.syntax)), '\n');
      for (const Syntax::Option& option : verb.syntax->options) {
        script += start;
        for (const std::string& name : option.names)
          script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
        if (!option.value.empty()) script += " -r" + fish_action(choices_for(option));
        script += concat(" -d ", single_quoted(option.help), '\n');
      }
    }
    return script;
  }

 private:
  static std::string backslashed(std::string_view text, std::string_view special) {
    std::string escaped;
    for (const char letter : text)
      escaped += concat(special.find(letter) == std::string_view::npos ? "" : "\\", letter);
    return escaped;
  }

  static std::string single_quoted(std::string_view text) {
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? R"('\'')" : std::string{letter};
    return quoted + '\'';
  }

  static std::string zsh_function(std::string path) {
    std::replace(path.begin(), path.end(), ' ', '_');
    return '_' + path;
  }

  static std::string bash_action(const Choices& choices) {
    return choices.are_files ? "compopt -o default 2>/dev/null" : concat("words='", choices.words, '\'');
  }
  static std::string zsh_action(const Choices& choices) {
    return choices.are_files ? "_files" : choices.words.empty() ? " " : concat('(', choices.words, ')');
  }
  static std::string fish_action(const Choices& choices) {
    return choices.are_files ? " -F" : concat(" -f -a '", choices.words, '\'');
  }

  void collect(const Syntax& syntax, const std::string& path) {
    verbs_.push_back({path, &syntax});
    for (const Syntax& inner : syntax.verbs) collect(inner, concat(path, ' ', inner.name));
  }

  std::string all_paths(std::string_view separator = "|") const {
    std::string paths;
    for (const Verb& verb : verbs_) paths += concat(paths.empty() ? "" : separator, '\'', verb.path, '\'');
    return paths;
  }

  static Choices choices_in(std::string_view value) {
    Choices choices{value.starts_with("PATH") || value.ends_with(".pem") || is_one_of(value, "FILE DIR INDEX")};
    if (value.find('|') == std::string_view::npos) return choices;
    for (const std::string_view word : split(value, '|')) choices.add(word);
    return choices;
  }

  static Choices operands_of(const Syntax& verb) {
    Choices choices;
    for (const Syntax::Option& operand : verb.operands)
      choices = choices_in(operand.value.empty() ? "PATH" : operand.value);
    for (const Syntax& inner : verb.verbs) choices.add(inner.name);
    return choices;
  }

  Choices choices_for(const Syntax::Option& option) const {
    Choices choices = choices_in(option.value);
    const std::string& name = option.names.back();
    const std::uint32_t direction = name == "-i"   ? unsigned{FERRY_OPTION_READ}
                                    : name == "-o" ? unsigned{FERRY_OPTION_WRITE}
                                                   : 0;
    for (const ferry_extension_info& extension : extensions_) {
      if ((name == "--from" && extension.reads != 0) || (name == "--to" && extension.writes != 0) ||
          (name == "--executor" && view(extension.kind) == "executor"))
        choices.add(extension.name);
      for (const ferry_option& declared : std::span{extension.options, extension.option_count}) {
        if ((declared.direction & direction) != 0) choices.add(concat(declared.name, '='));
      }
    }
    return choices;
  }

  std::vector<ferry_extension_info> extensions_;
  std::vector<Verb> verbs_;
};

}  // namespace

int print_completion(const CommonArguments& common, const std::string& shell, const Syntax& command) {
  if (!is_one_of(shell, "bash zsh fish"))
    throw Error(Errc::invalid_argument, "there is no completion for " + quote(shell),
                choice_hint(shell, {"bash", "zsh", "fish"}));
  const Workspace workspace{common};
  const Completer completer{command, workspace.context().extensions()};
  const std::string script = shell == "bash" ? completer.bash() : shell == "zsh" ? completer.zsh() : completer.fish();
  print(common.json ? last_line(JsonWriter{}.begin_object().member("script", script)) : script);
  return 0;
}

}  // namespace ferry::cli
