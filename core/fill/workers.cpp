#include "fill/workers.hpp"

#include <condition_variable>

#include "io/change_watch.hpp"
#include "io/waiting.hpp"

namespace ferry::core {
namespace {

constexpr std::chrono::milliseconds report_interval{50};

[[noreturn]] void cancelled() { throw Error(Errc::cancelled, "cancelled"); }

}  // namespace

void Workers::run(std::uint64_t most_threads, const std::function<void()>& work) {
  std::mutex mutex;
  std::condition_variable finished;
  std::exception_ptr failure;
  std::size_t running = 0;

  const auto guarded = [&](const auto& step) {
    try {
      const WhileWaiting cancellable{[this] { advance(0); }};
      DeferredChecks checks;
      step();
      checks.settle();
    } catch (...) {
      const std::lock_guard lock{mutex};
      if (!failure) failure = std::current_exception();
      stopped_ = true;
    }
  };
  const auto help = [&] {
    guarded(work);
    const std::lock_guard lock{mutex};
    --running;
    finished.notify_one();
  };

  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<std::uint64_t>(most_threads, budget_.threads)) {
      const std::lock_guard lock{mutex};
      helpers.emplace_back(help);
      ++running;
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The system has no more threads to give; those already started do the work.
  }
  guarded(work);
  for (std::unique_lock lock{mutex}; !finished.wait_for(lock, report_interval, [&] { return running == 0; });) {
    lock.unlock();
    guarded([this] { report_if_due(); });
    lock.lock();
  }
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

void Workers::for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  run(count, [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      advance(0);
      work(index);
    }
  });
}

void Workers::advance(std::uint64_t bytes) {
  done_ += bytes;
  if (stopped_) cancelled();
  if (std::this_thread::get_id() == owner_) report_if_due();
}

void Workers::report_if_due() {
  if (report_ && std::chrono::steady_clock::now() >= next_report_) report_now();
}

void Workers::report_now() {
  next_report_ = std::chrono::steady_clock::now() + report_interval;
  if (report_ && !report_(std::min(done_.load(), total_), total_)) cancelled();
}

}  // namespace ferry::core
