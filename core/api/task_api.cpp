// The embedding API: saving in the background.
#include "api/handles.hpp"
#include "api/requests.hpp"
#include "api/task.hpp"
#include "os/forks.hpp"

using namespace ferry;
using namespace ferry::core;

ferry_task::ferry_task(Work work, Workers::Report on_progress)
    : outcome(std::async(std::launch::async, [this, work = std::move(work), on_progress = std::move(on_progress)] {
        return work([&](std::uint64_t done, std::uint64_t total) {
          return !is_cancelled && (!on_progress || on_progress(done, total));
        });
      })) {}

ferry_error* ferry_start_save(const ferry_checkpoint* checkpoint, const ferry_save_options* options,
                              ferry_task** task) {
  return guard([&] {
    ferry_task*& out = required(task, "task");
    const SaveRequest request = request_of(options);
    const std::shared_ptr<const Checkpoint> source = behind<const Checkpoint>(checkpoint).copy();
    const auto work = [source, request](const Workers::Report& report) {
      SaveRequest reporting = request;
      reporting.on_progress = report;
      return save(*source, reporting);
    };
    out = new ferry_task{work, request.on_progress};
  });
}

int ferry_task_wait_for(ferry_task* task, uint64_t milliseconds) {
  constexpr std::uint64_t longest = std::uint64_t{1} << 40U;
  const std::chrono::milliseconds patience{std::min(milliseconds, longest)};
  if (task == nullptr || !task->home.is_current()) return 1;
  return task->outcome.wait_for(patience) == std::future_status::ready ? 1 : 0;
}

ferry_error* ferry_task_wait(ferry_task* task, ferry_save_result* result) {
  return guard([&] {
    os::require_home(required(task, "task").home, "the task");
    const ferry_save_result saved = task->outcome.get();
    if (result != nullptr) write_sized(result, saved, "result");
  });
}

void ferry_task_cancel(ferry_task* task) {
  if (task != nullptr) task->is_cancelled = true;
}

void ferry_task_release(ferry_task* task) {
  if (task == nullptr || !task->home.is_current()) return;
  task->is_cancelled = true;
  task->outcome.wait();
  delete task;
}
