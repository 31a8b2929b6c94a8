#include "terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace ferry::cli {
namespace {

// In the order of the FERRY_ERROR_* constants, from 1.
constexpr std::array code_names{"invalid_argument", "not_found", "exists",    "io",        "no_space",
                                "unknown_format",   "truncated", "malformed", "checksum",  "denied",
                                "unsupported",      "limit",     "overflow",  "cancelled", "plugin",
                                "no_memory",        "internal"};

void print_labelled(std::string_view label, std::string_view colour, std::string_view text) {
  if (!error_stream_is_terminal()) return print_to_error_stream(concat(label, ": ", printable(text), '\n'));
  // The line may hold a progress bar.
  const bool coloured = view(std::getenv("NO_COLOR")).empty();
  print_to_error_stream(
      concat("\r\x1b[K", coloured ? colour : "", label, ':', coloured ? "\x1b[0m " : " ", printable(text), '\n'));
}

/// Whether it has a byte that starts a C1 control or a direction override.
bool may_have_a_control(std::string_view text) {
  return text.find('\xC2') != std::string_view::npos || text.find('\xE2') != std::string_view::npos;
}

/// A JSON string may hold C1 controls and direction overrides as they are, but a terminal would obey them. All other
/// output has been through `printable`, and has none.
std::string with_controls_escaped(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::string_view letter = text.substr(0, std::max<std::size_t>(utf8_length(text), 1));
    text.remove_prefix(letter.size());
    if (!may_have_a_control(letter.substr(0, 1)) || printable(letter) == letter) {
      escaped += letter;
      continue;
    }
    std::uint32_t code = 2;  // What both of those first bytes carry.
    for (const char byte : letter.substr(1)) code = code << 6U | (std::uint8_t(byte) & 0x3FU);
    escaped += "\\u" + hex(std::string{char(code >> 8U), char(code & 0xFFU)});
  }
  return escaped;
}

void write_harmless(std::string_view text, std::FILE* stream) {
  std::string escaped;
  if (may_have_a_control(text)) text = escaped = with_controls_escaped(text);
  (void)std::fwrite(text.data(), 1, text.size(), stream);
}

}  // namespace

bool error_stream_is_terminal() { return ::isatty(STDERR_FILENO) != 0 && view(std::getenv("TERM")) != "dumb"; }
bool output_is_terminal() { return ::isatty(STDOUT_FILENO) != 0; }

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void print(std::string_view text) { write_harmless(text, stdout); }

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error(Errc::io, "cannot write to standard output");
}

void print_to_error_stream(std::string_view text) {
  (void)std::fflush(stdout);
  write_harmless(text, stderr);
}

void print_notice(bool is_warning, std::string_view text) {
  print_labelled(is_warning ? "warning" : "note", is_warning ? "\x1b[1;33m" : "\x1b[1m", text);
}

void print_error(const Error& error, bool as_json) {
  if (as_json) {
    JsonWriter json;
    write_error(json.begin_object().key("error"), error);
    print(last_line(json));
  }
  print_labelled("error", "\x1b[1;31m", error.message());
  if (!error.hint().empty()) print_labelled("hint", "\x1b[1m", error.hint());
}

void write_error(JsonWriter& json, const Error& error) {
  const auto index = std::size_t(error.code()) - 1;
  json.begin_object().member("code", index < code_names.size() ? code_names.at(index) : "plugin");
  json.member("message", error.message()).member("hint", error.hint()).end();
}

std::string last_line(JsonWriter& json) { return json.end().take() + '\n'; }

}  // namespace ferry::cli
