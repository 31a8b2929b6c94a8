// Which of a folder's files go along with its weights.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "names.hpp"

namespace ferry::index {

/// A model whose weights are being converted.
struct Converted {
  std::string folder;
  Family family;
  std::string source_file;  ///< One of those that its weights come from, without the folder; may be empty.
};

/// Whether the models' weights come from other files than `names`, as when a single file takes a pipeline's configs.
bool are_from_elsewhere(const std::vector<Converted>& models, const std::vector<std::string>& names);

/// Whether it says what model a folder holds.
bool is_config_name(std::string_view name);

/// Whether loaders take it up just because it is there: a tokenizer's or a processor's file, a template, and the like.
bool is_read_by_loaders(std::string_view path);

/// The names of the files to copy. It tells the user of the rest.
std::vector<std::string> choose_companions(const CheckpointView& checkpoint, const std::vector<std::string>& names,
                                           const std::vector<Converted>& models, const Session& session);

}  // namespace ferry::index
