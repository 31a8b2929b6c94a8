// Standard output and standard error. Text from a file goes through `printable` on its way.
#pragma once

#include "ferry/error.hpp"

namespace ferry::cli {

bool error_stream_is_terminal();
bool output_is_terminal();
std::size_t terminal_width();

void print(std::string_view text);
/// Fails if some of the output could not be written.
void flush_output();
void print_to_error_stream(std::string_view text);

void print_notice(bool is_warning, std::string_view text);
/// With `as_json`, standard output gets it too.
void print_error(const Error& error, bool as_json);

/// {"code": ..., "message": ..., "hint": ...}
std::string error_json(const Error& error);
std::string json_string(std::string_view text);

/// [a,b,c], each made by `to_json`.
template <class Items, class ToJson>
std::string json_array(const Items& items, const ToJson& to_json) {
  std::string json = "[";
  for (const auto& item : items) json += concat(json.size() == 1 ? "" : ",", to_json(item));
  return json + ']';
}

}  // namespace ferry::cli
