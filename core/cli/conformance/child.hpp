// Running a plugin's code in a child process, so that a crash or a hang is a result like any other.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ferry::cli::conformance {

/// The child's line to its parent.
class Reporter {
 public:
  explicit Reporter(int pipe) : pipe_(pipe) {}

  /// Says what is being done now ("reading 'a.vec'"), for a failure to name, and restarts the timeout.
  void step(std::string_view activity) const;
  void result(std::string_view text) const;

 private:
  int pipe_;
};

struct ChildOutcome {
  std::vector<std::string> results;    ///< Printable.
  std::optional<std::string> failure;  ///< What it threw or how it ended, and during which step.
};

/// Call it only while the process has one thread. Throws Errc::cancelled if a deferred signal arrives.
ChildOutcome run_in_child(std::chrono::seconds step_timeout, const std::function<void(const Reporter&)>& work);

}  // namespace ferry::cli::conformance
