// The tokens that were added to a tokenizer, as a fine-tune adds those of its chat format.
#pragma once

#include <map>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"
#include "vocabulary.hpp"

namespace ferry::vocab {

struct AddedToken {
  /// An entry of a tokenizer's file is an object with the flags, or else only the text.
  static AddedToken of(const std::string& text, const Value& entry);

  std::string text;
  bool is_special = false;
  Matching matching = {};
};

/// By their ids.
using AddedTokens = std::map<std::uint64_t, AddedToken>;

/// The files that may list them, from the oldest kind to the newest, which has the last word.
inline constexpr std::array files_of_added_tokens{added_tokens_file, settings_file, tokenizer_file};

/// From the roots of those three files, which are null values where one is missing.
AddedTokens added_tokens_in(const Value& list, const Value& settings, const Value& tokenizer);

/// From a checkpoint's companions. Empty if it has no tokenizer.
AddedTokens added_tokens_of(const CheckpointView& checkpoint, const Session& session);

/// The root of one of a tokenizer's small JSON files, or a null value if the checkpoint has none of that name.
Value companion_json(const CheckpointView& checkpoint, std::string_view name, const Session& session);

}  // namespace ferry::vocab
