// What convert does with the account of a save.
#pragma once

#include "commands.hpp"
#include "ferry/error.hpp"

namespace ferry::cli {

/// Fails now for what would fail, or do harm, once the work is done.
void check_report_file(const DestinationArguments& destination);
/// "-" is standard output.
void write_report(const std::string& path, std::string_view json);

/// Tables of what becomes of each tensor, and of the files.
void print_plan(std::string_view json);

}  // namespace ferry::cli
