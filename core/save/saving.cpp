#include "save/saving.hpp"

#include "edit/layouts.hpp"
#include "edit/prepare.hpp"
#include "ferry/url.hpp"
#include "io/subfolder.hpp"
#include "kernels/cast.hpp"
#include "models/config_edits.hpp"
#include "models/layouts.hpp"
#include "os/system.hpp"
#include "save/report.hpp"
#include "save/uploading.hpp"
#include "tree_metadata/packing.hpp"

namespace ferry::core {
namespace {

Route route_of(const SaveRequest& request, const Checkpoint& source) {
  const Registry& registry = source.context().registry;
  if (request.has_path()) {
    Route route = route_for_path(registry, request.path, request.format);
    if (!route.is_folder || !request.format.empty()) return route;
    if (!request.settings.contains("ranks") && is_consolidated_model(source)) {
      if (request.max_shard_bytes == 0) return route_for_path(registry, request.path, models::consolidated_format);
      throw Error(Errc::invalid_argument, "Meta's and Mistral's code cannot read shards",
                  "pass --layout hf for shards that transformers loads, or --layout keep for shards with these names");
    }
    return route_for_path(registry, request.path, models::folder_format_of(source.chosen_layout));
  }
  Route route = route_for_stream(registry, request.format);
  if (route.container || request.max_shard_bytes != 0)
    throw Error(Errc::invalid_argument, "shards need a folder", "give a path, or write one file");
  return route;
}

std::optional<Dtype> dtype_of(const SaveRequest& request) {
  return request.dtype.empty() ? std::nullopt : std::optional{castable_dtype_named(request.dtype)};
}

std::string layout_for(const Route& route, const Checkpoint& source) {
  const bool is_model_folder = route.is_folder && !(route.container && route.container->has(FERRY_HOLDS_PIECES));
  const std::optional<Format>& format = route.format ? route.format : route.container;
  return layout_for_saving(source, format ? format->name() : "", is_model_folder);
}

std::unique_ptr<Checkpoint> prepare_for(const Route& route, const SaveRequest& request, const Checkpoint& source,
                                        Session& session, Workers& workers) {
  session.output_format = route.format ? route.format->name() : "";
  session.is_reporting = request.on_report && !request.dry_run;
  const std::string container = route.container ? route.container->name() : "";
  return prepare(source, {dtype_of(request), layout_for(route, source), container}, session, workers);
}

std::shared_ptr<Arena> arena_over(const Route& route, const Checkpoint& source, const UrlDestination* at_url) {
  auto arena = std::make_shared<Arena>(source.arena().shared_context());
  if (route.is_folder && at_url != nullptr) {
    arena->model_folder = subfolder(at_url->folder(), "", 1);
  } else if (route.is_folder && os::status(route.folder)) {
    arena->model_folder = subfolder(local_folder(route.folder, Links::trusted), "", 1);
  }
  return arena;
}

}  // namespace

Saving::Saving(const Checkpoint& source, SaveRequest request, Workers& workers, const Overrides& overrides)
    : source_(source),
      request_(std::move(request)),
      session_(source.context(), FERRY_OPTION_WRITE, request_.settings, overrides.mode),
      route_(route_of(request_, source)),
      prepared_(prepare_for(route_, request_, source, session_, workers)),
      destination_(overrides.destination ? overrides.destination() : open_destination(overrides.staging)),
      job_{session_, *destination_, Checkpoint{arena_over(route_, source, url_destination())},
           request_.dry_run && request_.executor.empty()} {
  if (route_.is_folder && layout_for(route_, source).empty())
    require_fit_for_folder(source, job_.present, !request_.format.empty(), session_);
  lay_out(std::move(prepared_), overrides);
  job_.is_laying_out = false;
  if (session_.is_unused(config::edits_option)) {
    throw Error(Errc::invalid_argument, "--config has no effect, since the output gets no config",
                "give a model folder as the destination, such as 'out/'; a GGUF file's own settings take --metadata");
  }
  std::set<std::string> files_with_tensors;
  for (const Output& output : job_.outputs) {
    if (output.holds_tensors()) files_with_tensors.insert(output.name());
    if (UrlDestination* at_url = url_destination()) at_url->sink(output.name()).planned_size = output.planned_size();
  }
  destination_->check(has_encodings() ? 0 : planned_size() - std::min(planned_size(), overrides.freed_bytes),
                      files_with_tensors);
  session_.conclude();
}

std::unique_ptr<Destination> Saving::open_destination(std::shared_ptr<Staging> staging) {
  if (request_.receive) return memory_destination(request_.receive);
  if (request_.write) return stream_destination(request_.write);
  if (is_url(request_.path))
    return std::make_unique<UrlDestination>(route_.folder, route_.file_name, request_.force, source_, session_);
  if (request_.is_on_disk()) {
    return disk_destination({route_.folder, route_.file_name, request_.force, request_.sync, request_.dry_run,
                             request_.resume, std::move(staging)},
                            source_, session_);
  }
  const auto file = std::make_shared<os::File>(os::File::standard_output());
  return stream_destination([file](ConstBytes bytes) { file->write(bytes); });
}

void Saving::lay_out(std::unique_ptr<Checkpoint> checkpoint, const Overrides& overrides) {
  const auto reduce = [&](const Format& format) {
    Packed packed = pack_metadata(*checkpoint, format.name(), format.traits, session_);
    if (packed.tree) checkpoint->set_tree(std::move(*packed.tree));
    reduce_to(format.traits, std::move(packed.metadata), *checkpoint);
  };
  if (!route_.container && !route_.is_folder && request_.max_shard_bytes == 0 && !overrides.plan) {
    reduce(*route_.format);
    layout_ = std::make_unique<Layout>(job_, *route_.format, std::move(checkpoint), route_.file_name);
    return;
  }
  job_.plan_request = {request_.max_shard_bytes, route_.format ? route_.format->traits : 0};
  if (route_.container && route_.container->name() == models::consolidated_format) {
    if (request_.max_shard_bytes != 0) session_.note("this format's readers take no shards, so it gets one file");
    job_.plan_request.max_part_bytes = UINT64_MAX;
  }
  Plan plan =
      overrides.plan ? overrides.plan(*checkpoint) : Plan::by_planners(*checkpoint, job_.plan_request, session_);
  const bool needs_pieces = plan.is_cut() || overrides.plan;
  const Format container =
      route_.container ? *route_.container : default_container(source_.context().registry, needs_pieces);
  if (needs_pieces && !route_.file_name.empty())
    throw Error(Errc::invalid_argument, "a file for each rank needs a folder", "end the destination with '/'");
  if (needs_pieces && !container.has(FERRY_HOLDS_PIECES)) {
    throw Error(
        Errc::unsupported, concat("format ", quote(container.name()), " cannot hold a tensor in pieces"),
        concat("choose one that can, such as ", quote(default_container(source_.context().registry, true).name())));
  }
  // A container that holds anything by itself writes its own files, where another leaves that to its parts' format.
  if (container.has(FERRY_HOLDS_METADATA | FERRY_HOLDS_TREE)) reduce(container);
  layout_ = std::make_unique<Layout>(job_, container, std::move(checkpoint), route_.file_name, std::move(plan),
                                     route_.format ? route_.format->name() : "");
}

bool Saving::has_encodings() const {
  return std::any_of(job_.outputs.begin(), job_.outputs.end(),
                     [](const Output& output) { return output.has_encodings(); });
}

std::uint64_t Saving::planned_size() const {
  std::uint64_t size = 0;
  for (const Output& output : job_.outputs) size = checked_add(size, output.planned_size());
  return size;
}

std::vector<Target> Saving::targets() {
  std::vector<Target> all;
  all.reserve(job_.outputs.size());
  for (Output& output : job_.outputs) all.push_back(output.target());
  return all;
}

void Saving::place(Workers& workers) {
  destination_->open();
  for (Output& output : job_.outputs) output.place(workers, destination_->scratch_folder());
}

ferry_save_result Saving::publish(Workers& workers) {
  for (Output& output : job_.outputs) output.seal(workers);
  layout_->finish();
  return publish_finished(workers);
}

ferry_save_result Saving::upload_and_publish(Workers& workers) {
  fill_and_upload(*layout_, dynamic_cast<UrlDestination&>(*destination_), workers);
  return publish_finished(workers);
}

ferry_save_result Saving::publish_finished(Workers& workers) {
  for (const FilePool::Member* file : source_.arena().files()) file->require_unchanged();
  workers.report_now();
  destination_->flush();
  workers.report_now();
  destination_->publish(planned_size());
  return account();
}

ferry_save_result Saving::account() const {
  auto result = sized<ferry_save_result>();
  result.format = layout_->data_format().name().c_str();
  result.tensor_count = checkpoint().tensors().size();
  for (const Tensor& tensor : checkpoint().tensors()) result.cast_count += tensor.is_cast() ? 1 : 0;
  result.file_count = job_.outputs.size();
  result.byte_count = planned_size();
  if (request_.on_report)
    request_.on_report(
        report_json(source_, checkpoint(), job_.outputs, destination_->lost_files(), session_.is_reporting));
  return result;
}

}  // namespace ferry::core
