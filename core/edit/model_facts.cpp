#include "edit/model_facts.hpp"

#include "models/config_edits.hpp"
#include "models/files.hpp"

namespace ferry::core {

std::optional<config::Config> read_config(const Checkpoint& checkpoint, std::string_view file_name) {
  const Source* file = checkpoint.companion(file_name);
  if (file == nullptr) return std::nullopt;
  return within([&] { return "in " + quote(file_name); },
                [&] {
                  const Limits& limits = checkpoint.context().limits;
                  limits.check(FERRY_LIMIT_HEADER_BYTES, file->size(), "its size");
                  std::string bytes(file->size(), '\0');
                  file->read(0, std::as_writable_bytes(std::span{bytes}));
                  return config::Config{bytes, limits.get(FERRY_LIMIT_OBJECTS)};
                });
}

std::vector<std::string_view> names_of(const Checkpoint& checkpoint) {
  std::vector<std::string_view> names;
  names.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) names.emplace_back(tensor.name);
  return names;
}

models::Model model_facts(const Checkpoint& checkpoint, const Session& session) {
  return model_facts(checkpoint, checkpoint, session);
}

models::Model model_facts(const Checkpoint& checkpoint, const Checkpoint& files, const Session& session) {
  auto settings = read_config(files, models::config_file);
  if (!settings) return {Value{}, names_of(checkpoint)};
  for (const config::Edit& edit : config::parse_edits(session.option(config::edits_option).value_or("")))
    config::apply(edit, *settings);
  return {settings->root(), names_of(checkpoint)};
}

}  // namespace ferry::core
