#include "lora/trained_class.hpp"

#include "models/files.hpp"

namespace ferry::lora {
namespace {

bool brings_head(const Adapter& adapter, const Base& base) {
  return std::any_of(adapter.modules.begin(), adapter.modules.end(), [&](const Module& module) {
    return module.is_task_head ||
           (module.is_copy && base.find_loaded(module.path) == nullptr && !base.targets().contains(module.path));
  });
}

bool is_bare(const Base& base) { return !base.model().head() && base.model().class_name().ends_with("Model"); }

}  // namespace

std::unique_ptr<Base> base_as_trained(const CheckpointView& checkpoint, const std::vector<Adapter>& adapters,
                                      const Session& session) {
  auto base = std::make_unique<Base>(checkpoint, config::Config::of(checkpoint, models::config_file, session));
  if (!base->model().is_known()) return base;
  for (auto adapter = adapters.rbegin(); adapter != adapters.rend(); ++adapter) {
    const TrainedModel& trained = adapter->trained_model;
    if (!brings_head(*adapter, *base) && !(trained.predicts_tokens() && is_bare(*base))) continue;
    config::Config config = *base->config();
    const std::string name =
        trained.class_name.empty() ? models::class_for_task(config.root(), trained.task) : trained.class_name;
    if (name.empty() || (name == base->model().class_name() && base->model().is_class_stated())) continue;
    config.set({"architectures"}, Value::list({Value::string(name)}));
    auto as_trained = std::make_unique<Base>(checkpoint, std::move(config));
    if (as_trained->model().is_class_stated()) return as_trained;
  }
  return base;
}

bool is_new_head(const Module& module, const Base& base) {
  if (!module[Role::weight]) return false;
  if (module.is_task_head) return true;
  // A numbered layer that the base lacks means another base, not another head.
  const bool is_in_layer = module.path.find_first_of("0123456789") != std::string::npos &&
                           module.path.starts_with(concat(base.model().base_prefix(), '.'));
  return module.is_copy && base.config() && base.config()->is_changed() && !is_in_layer &&
         base.model().has_place_for(module.path + ".weight");
}

}  // namespace ferry::lora
