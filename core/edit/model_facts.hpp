// What the models library knows of a checkpoint, by the config that it will be saved with.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"
#include "models/model.hpp"

namespace ferry::core {

/// A companion that is a JSON object; none if there is no such file.
std::optional<config::Config> read_config(const Checkpoint& checkpoint, std::string_view file_name);

std::vector<std::string_view> names_of(const Checkpoint& checkpoint);

/// Valid while the checkpoint's tensors are. Fails if its config cannot be read.
models::Model model_facts(const Checkpoint& checkpoint, const Session& session);
/// The same with the config of `files`.
models::Model model_facts(const Checkpoint& checkpoint, const Checkpoint& files, const Session& session);

}  // namespace ferry::core
