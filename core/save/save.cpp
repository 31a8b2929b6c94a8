#include "save/save.hpp"

#include "annex/annex.hpp"
#include "kernels/cast.hpp"
#include "save/layout.hpp"
#include "save/prepare.hpp"
#include "save/route.hpp"

namespace ferry::core {
namespace {

bool is_on_disk(const SaveRequest& request) { return !request.path.empty() && request.path != "-"; }

std::string action_of(const Checkpoint& source, const SaveRequest& request) {
  const std::string target = is_on_disk(request) ? quote(request.path)
                             : request.receive   ? "memory"
                             : request.write     ? "the stream"
                                                 : "standard output";
  return source.name.empty() ? "cannot save to " + target : concat("cannot convert ", source.name, " to ", target);
}

std::unique_ptr<Destination> open_destination(const SaveRequest& request, const Route& route, const Checkpoint& source,
                                              Session& session) {
  if (request.receive) return memory_destination(request.receive);
  if (request.write) return stream_destination(request.write);
  if (is_on_disk(request))
    return disk_destination({route.folder, route.file_name, request.force, request.sync}, source, session);
  const auto file = std::make_shared<os::File>(os::File::standard_output());
  return stream_destination([file](ConstBytes bytes) { file->write(bytes); });
}

std::unique_ptr<Layout> lay_out(Job& job, const Route& route, std::unique_ptr<Checkpoint> checkpoint,
                                std::uint64_t max_shard_bytes) {
  if (!route.container && max_shard_bytes == 0) {
    reduce_to(route.format->traits, pack_metadata(*checkpoint, route.format->traits, job.session), *checkpoint);
    return std::make_unique<Layout>(job, *route.format, std::move(checkpoint), route.file_name);
  }
  const Format container = route.container ? *route.container : default_container(job.session.context().registry);
  Plan plan{*checkpoint, max_shard_bytes, route.format ? route.format->traits : 0, job.session};
  return std::make_unique<Layout>(job, container, std::move(checkpoint), route.file_name, std::move(plan),
                                  route.format ? route.format->name() : "");
}

void fill(Job& job, Workers& workers) {
  for (const Output& output : job.outputs) workers.expect(output.planned_size());
  workers.report_now();
  std::vector<Target> targets;
  for (Output& output : job.outputs) targets.push_back(output.place(workers, job.destination.scratch_folder()));
  execute(targets, workers);
  for (Output& output : job.outputs) output.seal(workers);
}

ferry_save_result run(const Checkpoint& source, const SaveRequest& request, Session& session) {
  const Context& context = source.context();
  const Route route = is_on_disk(request) ? route_for_path(context.registry, request.path, request.format)
                                          : route_for_stream(context.registry, request.format);
  if (!is_on_disk(request) && (route.container || request.max_shard_bytes != 0)) {
    throw Error(Errc::invalid_argument, "shards need a folder", "give a path, or write one file");
  }
  const auto dtype = request.dtype.empty() ? std::nullopt : std::optional{castable_dtype_named(request.dtype)};
  Workers workers{context.budget, request.on_progress};
  auto checkpoint = prepare(source, dtype, session, workers);

  auto result = sized<ferry_save_result>();
  result.tensor_count = checkpoint->tensors().size();
  for (const Tensor& tensor : checkpoint->tensors()) result.cast_count += tensor.is_cast() ? 1 : 0;

  const auto destination = open_destination(request, route, source, session);
  Job job{session, *destination};
  const auto layout = lay_out(job, route, std::move(checkpoint), request.max_shard_bytes);
  job.is_laying_out = false;
  destination->check();
  session.conclude();
  fill(job, workers);
  layout->finish();
  for (const FilePool::Member& file : source.arena().files().members()) file.require_unchanged();
  workers.report_now();

  result.format = layout->data_format().name().c_str();
  result.file_count = job.outputs.size();
  for (const Output& output : job.outputs) result.byte_count += output.size();
  destination->publish(result.byte_count);
  return result;
}

}  // namespace

ferry_save_result save(const Checkpoint& source, const SaveRequest& request) {
  Session session{source.context(), FERRY_OPTION_WRITE, request.settings};
  return within([&] { return action_of(source, request); }, [&] { return run(source, request, session); });
}

}  // namespace ferry::core
