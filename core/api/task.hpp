// Work on a thread of its own.
#pragma once

#include <future>

#include "ferry/process.hpp"
#include "ferry/save.h"
#include "fill/workers.hpp"

struct ferry_task {
  /// The work must pass the report that it is given to its workers. That calls `on_progress`, if there is one.
  using Work = std::function<ferry_save_result(const ferry::core::Workers::Report&)>;
  ferry_task(Work work, ferry::core::Workers::Report on_progress);

  ferry::HomeProcess home;  ///< A forked child does not have the thread, so it must not wait for it.
  std::atomic<bool> is_cancelled = false;
  std::shared_future<ferry_save_result> outcome;
};
