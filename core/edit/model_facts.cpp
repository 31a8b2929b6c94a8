#include "edit/model_facts.hpp"

#include "models/config_edits.hpp"
#include "models/files.hpp"

namespace ferry::core {

models::Model model_facts(const Checkpoint& checkpoint, const Session& session) {
  const Source* file = checkpoint.companion(models::config_file);
  std::vector<std::string_view> names;
  names.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) names.emplace_back(tensor.name);
  if (file == nullptr) return {Value{}, std::move(names)};
  return within(
      [] { return "in " + quote(models::config_file); },
      [&] {
        const Limits& limits = checkpoint.context().limits;
        limits.check(FERRY_LIMIT_HEADER_BYTES, file->size(), "its size");
        std::string bytes(file->size(), '\0');
        file->read(0, std::as_writable_bytes(std::span{bytes}));
        config::Config settings{bytes, limits.get(FERRY_LIMIT_OBJECTS)};
        for (const config::Edit& edit : config::parse_edits(session.option(config::edits_option).value_or("")))
          config::apply(edit, settings);
        return models::Model{settings.root(), std::move(names)};
      });
}

}  // namespace ferry::core
