#include "save/save.hpp"

#include "ferry/url.hpp"
#include "io/waiting.hpp"
#include "save/cluster.hpp"
#include "save/losses.hpp"
#include "save/resume.hpp"

namespace ferry::core {
namespace {

ferry_save_result save_alone(const Checkpoint& source, const SaveRequest& request) {
  Workers workers{source.context().budget, request.on_progress};
  const WhileWaiting cancellable{[&workers] { workers.advance(0); }};
  Saving saving{source, request, workers, {}};
  if (request.dry_run) return saving.account();
  ResumeRecord record{saving};
  return record.guarding([&] {
    workers.expect(saving.planned_size());
    workers.report_now();
    saving.place(workers);
    record.keep_finished(workers);
    const std::vector<Target> targets = saving.targets();
    Execution execution{targets, workers};
    execution.run({}, record.listener());
    execution.judge();
    return saving.publish(workers);
  });
}

}  // namespace

std::string failed_action(const Checkpoint& source, const SaveRequest& request) {
  const std::string target = request.is_on_disk() ? quote(without_secrets(request.path))
                             : request.receive    ? "memory"
                             : request.write      ? "the stream"
                                                  : "standard output";
  return source.name.empty() ? "cannot save to " + target : concat("cannot convert ", source.name, " to ", target);
}

ferry_save_result save(const Checkpoint& source, const SaveRequest& request) {
  return within([&] { return failed_action(source, request); },
                [&] {
                  refuse_losses(source, request);
                  return request.executor.empty() ? save_alone(source, request) : save_on_cluster(source, request);
                });
}

}  // namespace ferry::core
