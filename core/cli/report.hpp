// What convert does with the account of a save.
#pragma once

#include "commands.hpp"
#include "ferry/error.hpp"

namespace ferry::cli {

/// Fails now for what would fail, or do harm, once the work is done.
void check_report_file(const DestinationArguments& destination);
/// "-" is standard output.
void write_report(const std::string& path, std::string_view json);

/// The files that went into a model folder beside its weights. There are none if the report is empty.
std::vector<std::string> companions_in(std::string_view json);

/// Tables of what becomes of each tensor, and of the files.
void print_plan(std::string_view json);

}  // namespace ferry::cli
