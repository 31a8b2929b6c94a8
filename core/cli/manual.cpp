#include "manual.hpp"

#include <map>

#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

constexpr const char* manual_description = R"(.SH DESCRIPTION
.B ferry
reads and writes model checkpoints.
It never runs a file's code, checks the checksums that a file has, and holds only a few megabytes of tensors in memory.
A source's content decides its format.
Output appears whole or not at all, and replaces a checkpoint only with
.BR \-\-force .
.PP
Results go to standard output; progress, notes, warnings and errors go to standard error.
A
.I SIZE
is a number of bytes, or is written like 500MB, 5GB (decimal) or 1.5GiB (binary).
)";

constexpr const char* manual_ending = R"(.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
A finding of
.BR verify ", " diff ", " scan " or " "plugins check" .
.TP
.B 2
An error.
.SH ENVIRONMENT
.TP
.B FERRY_PLUGIN_PATH
Plugins, or folders of them, to load before the installed ones: absolute paths, separated by colons.
.TP
.B TMPDIR
Where input that cannot seek, and output to a stream, are kept meanwhile.
.TP
.B NO_COLOR
If it is not empty, labels are not coloured.
.TP
.B HF_TOKEN
The token for hf:// URLs.
Without it the saved one is used, unless
.B HF_HUB_DISABLE_IMPLICIT_TOKEN
is set.
.TP
.B HF_ENDPOINT
A mirror of the Hugging Face Hub.
.TP
.BR SSL_CERT_FILE ", " CURL_CA_BUNDLE ", " SSL_CERT_DIR
The certificates to trust.
.TP
.BR https_proxy ", " http_proxy ", " no_proxy
As for
.BR curl (1).
.SH FILES
.TP
.IB PREFIX /lib/ferry/plugins/
The installed plugins, beside libferry.
.TP
.BI . NAME .ferry\-staging/
Unfinished output, beside its destination.
If a conversion is killed, the next one to that destination removes it, or continues it with
.BR \-\-resume .
.TP
.B \(ti/.cache/huggingface/token
The saved token, unless
.BR HF_TOKEN_PATH ", " HF_HOME " or " XDG_CACHE_HOME
gives another place.
.SH SEE ALSO
The pages in
.IB PREFIX /share/doc/tensorferry/
cover each format, edits, distributed checkpoints, the libraries, and writing plugins.
)";

/// Text that means nothing to roff, and whose dashes and quotes can be pasted into a shell.
std::string roff(std::string_view text) {
  static const std::map<char, std::string_view> glyphs{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"}, {'`', "\\(ga"},
                                                       {'"', "\\(dq"}, {'~', "\\(ti"}, {'^', "\\(ha"}};
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : printable(text))
    escaped += glyphs.contains(letter) ? glyphs.at(letter) : std::string_view{&letter, 1};
  return escaped;
}

std::string bold(std::string_view text) { return concat("\\fB", roff(text), "\\fR"); }
std::string italic(std::string_view text) { return concat("\\fI", roff(text), "\\fR"); }

std::string manual_entry(std::string_view heading, std::string_view text) {
  return concat(".TP\n", heading, '\n', roff(text), '\n');
}

std::string spelling_of(const Syntax::Option& option) {
  std::string names;
  for (const std::string& name : option.names) names += concat(names.empty() ? "" : ", ", bold(name));
  return option.value.empty() ? names : concat(names, ' ', italic(option.value));
}

std::string placeholder_of(const Syntax::Option& operand) {
  return italic(operand.value.empty() ? operand.names.front() : operand.value);
}

std::string option_entry(const Syntax::Option& option) {
  return manual_entry(spelling_of(option), concat(option.help, option.is_repeatable ? " (repeatable)" : ""));
}

std::string usage_of(const Syntax& verb, const std::string& path) {
  std::string line = concat(bold(path), " [", italic("OPTION"), "]...");
  for (const Syntax::Option& operand : verb.operands) {
    const std::string name = placeholder_of(operand);
    line += concat(' ', operand.is_required ? name : concat('[', name, ']'), operand.is_repeatable ? "..." : "");
  }
  for (const Syntax::Option& option : verb.options) {
    if (option.is_required) line += ' ' + spelling_of(option);
  }
  return line + '\n';
}

std::string examples_in(std::string_view footer) {
  std::string lines;
  for (const std::string_view line : split(footer, '\n')) {
    if (line.starts_with("  ")) lines += roff(line.substr(2)) + '\n';
  }
  return concat(".EX\n", lines, ".EE\n");
}

std::string remarks_in(std::string_view footer) {
  std::string paragraphs;
  for (const std::string_view line : split(footer, '\n')) {
    if (!line.empty() && !line.starts_with("  ") && line != "Examples:")
      paragraphs += concat(".PP\n", roff(line), '\n');
  }
  return paragraphs;
}

std::string format_entries(const std::vector<ferry_extension_info>& extensions) {
  std::string entries;
  for (const ferry_extension_info& format : extensions) {
    if (view(format.kind) != "format") continue;
    const std::string_view suffixes = format.suffixes;
    entries += manual_entry(concat(bold(format.name), suffixes.empty() ? "" : concat(" (", roff(suffixes), ')')),
                            concat(format.summary, format.writes == 0 ? " (read only)" : ""));
  }
  return entries;
}

class Manual {
 public:
  explicit Manual(const Syntax& command) : command_(command) { add_verbs(command, command.name); }

  std::string page(const std::vector<ferry_extension_info>& extensions) const {
    std::string options;
    for (const Syntax::Option& option : command_.options) options += option_entry(option);
    return concat(".TH FERRY 1 \"\" \"TensorFerry ", ferry_version(), "\" \"User Commands\"\n.nh\n.ad l\n",  //
                  ".SH NAME\nferry \\- convert and inspect model checkpoints\n",                             //
                  ".SH SYNOPSIS\n.nf\n", synopsis_, ".fi\n", manual_description,                             //
                  ".SH OPTIONS\nAll but ", bold("--version"), " may also follow a verb.\n", options,         //
                  ".SH VERBS\n", verbs_,                                                                     //
                  ".SH FORMATS\nA ", italic("FORMAT"), " is one of these names, or a suffix without its dot. ",
                  bold("ferry plugins"), " lists their options.\n", format_entries(extensions),  //
                  ".SH EXAMPLES\n", examples_in(command_.footer), manual_ending);
  }

 private:
  bool is_common(const Syntax::Option& option) const {
    return std::any_of(command_.options.begin(), command_.options.end(),
                       [&](const Syntax::Option& common) { return common.names == option.names; });
  }

  void add_verbs(const Syntax& outer, const std::string& outer_path) {
    for (const Syntax& verb : outer.verbs) {
      const std::string path = concat(outer_path, ' ', verb.name);
      synopsis_ += usage_of(verb, path);
      verbs_ += concat(".SS ", roff(path), '\n', roff(verb.summary), ".\n");
      for (const Syntax::Option& operand : verb.operands) verbs_ += manual_entry(placeholder_of(operand), operand.help);
      for (const Syntax::Option& option : verb.options) {
        if (!is_common(option)) verbs_ += option_entry(option);
      }
      verbs_ += concat(remarks_in(verb.footer), ".PP\nExamples:\n.RS 2\n", examples_in(verb.footer), ".RE\n");
      add_verbs(verb, path);
    }
  }

  const Syntax& command_;
  std::string synopsis_;
  std::string verbs_;
};

}  // namespace

int print_manual(const CommonArguments& common, const Syntax& command) {
  const Workspace workspace{common};
  const std::string page = Manual{command}.page(workspace.context().extensions());
  print(common.json ? last_line(JsonWriter{}.begin_object().member("page", page)) : page);
  return 0;
}

}  // namespace ferry::cli
