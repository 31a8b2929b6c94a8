// The files of a merged model: its config, its tokenizer, the recipe and a model card.
#pragma once

#include "outline.hpp"
#include "vocabulary.hpp"

namespace ferry::merge {

/// Fails, among the mismatches, for configs under which equal shapes mean other things.
void compare_configs(const InputModels& inputs, Mismatches& mismatches, const Session& session);

/// `vocabulary` may be null. `token_count` is the number of rows of the merged embedding.
void write_config(const Outline& outline, const InputModels& inputs, const Vocabulary* vocabulary,
                  std::optional<std::uint64_t> token_count, const Recipe& recipe, Catalog& catalog);

void write_tokenizer(const Recipe& recipe, const InputModels& inputs, const Vocabulary* vocabulary, Catalog& catalog);

void write_model_card(const Recipe& recipe, Catalog& catalog);

}  // namespace ferry::merge
