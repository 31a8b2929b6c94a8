#include "conformance/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <system_error>

#include "progress.hpp"
#include "terminal.hpp"

namespace ferry::cli::conformance {
namespace {

/// The first letter of each line that the child sends.
enum class Line : char { step = 'S', result = 'R', failure = 'F', done = 'D' };

constexpr int signal_poll_milliseconds = 100;

void send(int pipe, Line kind, std::string_view text) {
  // Up to PIPE_BUF bytes are written whole or not at all.
  const std::string line = concat(char(kind), printable(text).substr(0, PIPE_BUF - 2), '\n');
  while (::write(pipe, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

[[noreturn]] void be_child(int pipe, const std::function<void(const Reporter&)>& work) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  // What a plugin prints must not end up in the report.
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  if (const ferry_error* error = guard([&] { work(Reporter{pipe}); })) send(pipe, Line::failure, error->message);
  (void)std::fflush(stdout);
  send(pipe, Line::done, "");
  ::_exit(0);
}

class Child {
 public:
  explicit Child(const std::function<void(const Reporter&)>& work) {
    flush_output();
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
    pid_ = ::fork();
    if (pid_ == 0) be_child(ends[1], work);
    const int failure = errno;
    ::close(ends[1]);
    pipe_ = ends[0];
    if (pid_ > 0) return;
    ::close(pipe_);
    fail(failure);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ > 0) end();
    ::close(pipe_);
  }

  /// Empty if the child is gone, or has been silent for too long.
  std::optional<std::string> next_line(std::chrono::seconds timeout) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (pending_.find('\n') == std::string::npos) {
      if (DeferredSignals::any_waiting()) throw Error(Errc::cancelled, "interrupted");
      pollfd wanted{pipe_, POLLIN, 0};
      if (::poll(&wanted, 1, signal_poll_milliseconds) <= 0) {
        timed_out_ = std::chrono::steady_clock::now() > deadline;
        if (timed_out_) return std::nullopt;
        continue;
      }
      std::array<char, PIPE_BUF> buffer{};
      const ssize_t count = ::read(pipe_, buffer.data(), buffer.size());
      if (count <= 0) return std::nullopt;
      pending_.append(buffer.data(), std::size_t(count));
    }
    std::string line = pending_.substr(0, pending_.find('\n'));
    pending_.erase(0, line.size() + 1);
    return line;
  }

  bool timed_out() const { return timed_out_; }

  /// Returns the wait status. A child that was already ending keeps its own.
  int end() {
    int status = 0;
    ::kill(pid_, SIGKILL);
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  [[noreturn]] static void fail(int code) {
    throw Error(Errc::io, "cannot start a process for the check: " + std::generic_category().message(code));
  }

  pid_t pid_ = 0;
  int pipe_ = -1;
  std::string pending_;
  bool timed_out_ = false;
};

std::string cause_of_death(Child& child, std::chrono::seconds timeout) {
  const int status = child.end();
  if (child.timed_out()) return concat("it hung for more than ", timeout.count(), " s");
  if (WIFSIGNALED(status)) return concat("it crashed (", ::strsignal(WTERMSIG(status)), ')');
  return concat("it ended the process with status ", WEXITSTATUS(status));
}

}  // namespace

void Reporter::step(std::string_view activity) const { send(pipe_, Line::step, activity); }
void Reporter::result(std::string_view text) const { send(pipe_, Line::result, text); }

ChildOutcome run_in_child(std::chrono::seconds step_timeout, const std::function<void(const Reporter&)>& work) {
  Child child{work};
  ChildOutcome outcome;
  std::string step = "starting";
  while (const auto line = child.next_line(step_timeout)) {
    if (line->empty()) continue;
    const std::string text = line->substr(1);
    switch (Line{line->front()}) {
      case Line::step: step = text; break;
      case Line::result: outcome.results.push_back(text); break;
      case Line::failure: outcome.failure = concat(step, ": ", text); break;
      case Line::done: return outcome;
    }
  }
  outcome.failure = concat(step, ": ", cause_of_death(child, step_timeout));
  return outcome;
}

}  // namespace ferry::cli::conformance
