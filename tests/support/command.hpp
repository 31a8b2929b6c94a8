// Running the ferry command in tests.
#pragma once

#include <functional>

#include "support/files.hpp"

namespace ferry::test {

struct Outcome {
  int status;  ///< The exit status, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
  std::uint64_t peak_bytes = 0;  ///< Resident. It is never less than the test's own when it started the command.
};

struct RunOptions {
  std::string folder = {};                      ///< The working folder.
  std::string input = {};                       ///< Arrives through a pipe.
  std::function<void()> before_exec = {};       ///< Runs in the child.
  std::function<void(int pid)> meanwhile = {};  ///< Runs in the test while the child does.
  Names launcher = {};                          ///< A program on the PATH, with its arguments, that is to start ferry.
};

Outcome run_ferry(const std::vector<std::string>& arguments, const RunOptions& options = {});

/// As `run_ferry`, and the test fails unless it succeeds.
Outcome ferry_ok(const std::vector<std::string>& arguments, const RunOptions& options = {});

/// The test fails unless the status is 2. Returns standard error.
std::string ferry_fails(const std::vector<std::string>& arguments, const RunOptions& options = {});

}  // namespace ferry::test
