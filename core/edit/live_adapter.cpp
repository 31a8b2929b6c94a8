#include "edit/live_adapter.hpp"

#include "context/formats.hpp"
#include "models/files.hpp"

namespace ferry::core {

void refuse_live_adapter(const Checkpoint& model, std::string_view way_to_fold) {
  const std::vector<Format> readable = formats(model.context().registry, Access::read);
  const auto opened_it = [&model](const Format& one) {
    return one.name() == model.format && one.has(FERRY_IS_CONTAINER);
  };
  if (std::none_of(readable.begin(), readable.end(), opened_it) ||
      model.companion(models::adapter_config_file) == nullptr || !models::has_model_and_adapter(model.companions()))
    return;
  throw Error(Errc::invalid_argument,
              "the folder holds a model and an adapter, and transformers loads the two together",
              concat("for the tuned model, ", way_to_fold,
                     "; for the untuned one, pass -i adapter=ignore; for the adapter alone, name its file"));
}

}  // namespace ferry::core
