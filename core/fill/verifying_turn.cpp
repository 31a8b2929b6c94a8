#include "fill/verifying_turn.hpp"

#include <chrono>
#include <thread>

#include "os/system.hpp"

namespace ferry::core {

// The wait polls, so that a range needs no lock of its own, and a forked child inherits no lock that is held.
VerifyingTurn::VerifyingTurn(const std::vector<const Window*>& ranges, Workers& workers) {
  constexpr std::chrono::microseconds poll_interval{500};
  taken_.reserve(ranges.size());
  while (!try_to_take(ranges)) {
    // Holding some ranges while waiting for others could deadlock.
    release();
    workers.advance(0);
    std::this_thread::sleep_for(poll_interval);
  }
}

bool VerifyingTurn::try_to_take(const std::vector<const Window*>& ranges) {
  if (ranges.empty()) return true;
  const int self = os::thread_id();
  for (const Window* range : ranges) {
    int holder = range->verifying_thread;
    // This thread is the holder if one of its callbacks reads the checkpoint again.
    if (holder == self || range->outcome != Window::Outcome::unknown) continue;
    // After a fork the holder may be a thread of the parent, which will never finish here.
    if (holder != 0 && os::is_own_thread(holder)) return false;
    if (!range->verifying_thread.compare_exchange_strong(holder, self)) return false;
    taken_.push_back(range);
  }
  return true;
}

void VerifyingTurn::release() {
  for (const Window* range : taken_) range->verifying_thread = 0;
  taken_.clear();
}

}  // namespace ferry::core
