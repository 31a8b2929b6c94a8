#include <csignal>

#include "grammar.hpp"
#include "terminal.hpp"

using namespace ferry;
using namespace ferry::cli;

int main(int argc, char** argv) try {
  // A closed pipe ends the command without a word, even under a parent that ignores the signal.
  (void)std::signal(SIGPIPE, SIG_DFL);
  CommonArguments common;
  int status = exit_error;
  try {
    check(guard([&] {
      status = parse_and_run(argc, argv, common);
      flush_output();
    }));
  } catch (const Error& error) {
    print_error(error, common.json);
    return exit_error;
  }
  return status;
} catch (...) {
  return exit_error;
}
