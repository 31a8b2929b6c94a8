#include "progress.hpp"

#include <fmt/core.h>

#include <array>
#include <csignal>

#include "terminal.hpp"
#include "units.hpp"

namespace ferry::cli {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP};

/// One that is ignored, as under nohup, must stay so: blocking it would make it pending.
void set_mask(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : ending_signals) {
    struct sigaction current {};
    if (sigaction(signal, nullptr, &current) == 0 && current.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

ProgressBar::ProgressBar(bool wanted) : is_shown_(wanted && error_stream_is_terminal()) {}

ProgressBar::~ProgressBar() {
  if (is_shown_) print_to_error_stream("\r\x1b[K");
}

void ProgressBar::update(std::uint64_t done, std::uint64_t total) const {
  if (!is_shown_ || total == 0) return;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const double share = double(done) / double(total);
  std::string figures =
      fmt::format(" {:3.0f}%  {} of {}", 100 * share, size_text(double(done)), size_text(double(total)));
  if (done > 0)
    figures +=
        fmt::format("  {}/s  {} left", size_text(double(done) / seconds), duration_text(seconds / share - seconds));

  constexpr std::size_t room_for_figures = 56;
  const std::size_t columns = terminal_width();
  const std::size_t width = std::min<std::size_t>(columns - std::min(columns, room_for_figures), 40);
  const auto filled = std::size_t(share * double(width));
  const std::string line = concat('[', std::string(filled, '#'), std::string(width - filled, '-'), ']', figures);
  print_to_error_stream(concat('\r', line.substr(0, columns - 1), "\x1b[K"));
}

DeferredSignals::DeferredSignals() {
  // Past a file size limit, a write should fail rather than kill.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  set_mask(SIG_BLOCK);
}

DeferredSignals::~DeferredSignals() { set_mask(SIG_UNBLOCK); }

bool DeferredSignals::any_waiting() {
  sigset_t waiting;
  sigpending(&waiting);
  return std::any_of(ending_signals.begin(), ending_signals.end(),
                     [&](int signal) { return sigismember(&waiting, signal) == 1; });
}

}  // namespace ferry::cli
