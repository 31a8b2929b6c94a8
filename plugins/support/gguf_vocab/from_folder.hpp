// Gathering a vocabulary from the files of a model folder.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"
#include "vocabulary.hpp"

namespace ferry::vocab {

/// Whether the model's companions have a tokenizer that `from_folder` reads.
bool has_tokenizer(const CheckpointView& model);

/// It has one token for each of the embedding's `rows`. `chosen_splitter` may be empty.
Vocabulary from_folder(const CheckpointView& model, const Value& config, std::uint64_t rows,
                       std::string_view chosen_splitter, const Session& session);

}  // namespace ferry::vocab
