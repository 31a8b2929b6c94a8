#include "support/command.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace ferry::test {
namespace {

[[noreturn]] void become_ferry(std::vector<std::string> arguments, const RunOptions& options, int input,
                               const TempDir& capture) {
  ::dup2(input, STDIN_FILENO);
  ::dup2(::open((capture / "out").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
  ::dup2(::open((capture / "err").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
  // A shell or a test runner may have left these ignored.
  for (const int signal : {SIGINT, SIGTERM, SIGPIPE}) (void)std::signal(signal, SIG_DFL);
  if (!options.folder.empty() && ::chdir(options.folder.c_str()) != 0) ::_exit(126);
  if (options.before_exec) options.before_exec();
  arguments.insert(arguments.begin(), built("bin/ferry"));
  arguments.insert(arguments.begin(), options.launcher.begin(), options.launcher.end());
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t index = 0; index < arguments.size(); ++index) argv[index] = arguments[index].data();
  ::execvp(argv[0], argv.data());
  ::_exit(127);
}

}  // namespace

Outcome run_ferry(const std::vector<std::string>& arguments, const RunOptions& options) {
  const TempDir capture;
  std::array<int, 2> pipe{};
  REQUIRE(::pipe2(pipe.data(), O_CLOEXEC) == 0);
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) become_ferry(arguments, options, pipe[0], capture);

  ::close(pipe[0]);
  (void)std::signal(SIGPIPE, SIG_IGN);
  for (std::string_view left = options.input; !left.empty();) {
    const ssize_t count = ::write(pipe[1], left.data(), left.size());
    left.remove_prefix(count < 0 ? left.size() : std::size_t(count));
  }
  ::close(pipe[1]);
  if (options.meanwhile) options.meanwhile(child);
  int status = 0;
  rusage usage{};
  REQUIRE(::wait4(child, &status, 0, &usage) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(capture / "out"),
          read_file(capture / "err"), std::uint64_t(usage.ru_maxrss) << 10U};
}

Outcome ferry_ok(const std::vector<std::string>& arguments, const RunOptions& options) {
  Outcome outcome = run_ferry(arguments, options);
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return outcome;
}

std::string ferry_fails(const std::vector<std::string>& arguments, const RunOptions& options) {
  Outcome outcome = run_ferry(arguments, options);
  REQUIRE_MESSAGE(outcome.status == 2, outcome.err);
  return std::move(outcome.err);
}

}  // namespace ferry::test
