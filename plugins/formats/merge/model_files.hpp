// The files of a merged model: its config, its tokenizer, the recipe and a model card.
#pragma once

#include "outline.hpp"
#include "vocabulary.hpp"

namespace ferry::merge {

/// The config and the tokenizer that the merge starts from: the lead's, or those that the user has named.
struct ModelFiles {
  const CheckpointView& holder;
  std::string owner;  ///< For messages.
  bool are_named = false;
};

/// Fails, among the mismatches, for configs under which equal shapes mean other things.
void compare_configs(const InputModels& inputs, const ModelFiles& files, Mismatches& mismatches,
                     const Session& session);

/// The merged embedding has fewer rows than the lead's.
struct Cut {
  std::uint64_t rows;
  std::size_t model;     ///< One that has no more rows.
  bool gives_tokenizer;  ///< The lead's has tokens past them.
};

struct TokenChanges {
  std::optional<std::uint64_t> rows;  ///< Of the merged embedding.
  const Vocabulary* vocabulary;       ///< Null if the recipe has no rule for the tokenizer.
  std::optional<Cut> cut;             ///< Never with a vocabulary.
};

TokenChanges token_changes(const InputModels& inputs, const Vocabulary* vocabulary, std::optional<std::uint64_t> rows,
                           const Session& session);

/// Fails if the user has named a tokenizer that the merged rows do not follow.
void require_fitting_tokenizer(const InputModel& lead, const ModelFiles& files, const TokenChanges& tokens,
                               const Session& session);

void write_config(const Outline& outline, const InputModels& inputs, const ModelFiles& files,
                  const TokenChanges& tokens, const Recipe& recipe, Catalog& catalog);

/// Keeps what the base, or else all models, say of the model's kind.
void write_metadata(const Recipe& recipe, const InputModels& inputs, Catalog& catalog);

void write_tokenizer(const Recipe& recipe, const InputModels& inputs, const ModelFiles& files,
                     const TokenChanges& tokens, Catalog& catalog);

/// Merges the weights that sentence-transformers keeps in folders such as "2_Dense".
void write_further_modules(const Recipe& recipe, const InputModels& inputs, const ModelFiles& files, Catalog& catalog);

void write_model_card(const Recipe& recipe, Catalog& catalog);

}  // namespace ferry::merge
