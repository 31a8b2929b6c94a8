// The tokens that were added to a tokenizer, as a fine-tune adds those of its chat format.
#pragma once

#include <map>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry::vocab {

/// The text of each by its id.
using AddedTokens = std::map<std::uint64_t, std::string>;

/// From the tokenizer's files among a checkpoint's companions. Empty if there are none.
AddedTokens added_tokens_of(const CheckpointView& checkpoint, const Session& session);

}  // namespace ferry::vocab
