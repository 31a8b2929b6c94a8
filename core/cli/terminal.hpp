// Standard output and standard error. Text from a file goes through `printable` on its way.
#pragma once

#include "common/json_writer.hpp"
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
void write_error(JsonWriter& json, const Error& error);
/// Ends the object that is a command's result, and gives what has not been taken of it, as a line.
std::string last_line(JsonWriter& json);

}  // namespace ferry::cli
