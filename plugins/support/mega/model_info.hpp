// The model and tokenizer metadata that megatensors takes from a Hugging Face folder.
#pragma once

#include "ferry/layout.hpp"

namespace ferry::mega {

/// The checkpoint's metadata without the structural keys, followed by what the config.json and tokenizer files beside
/// its source add to it.
Value describe_model(const Layout& layout);

/// The checkpoint's metadata without the structural keys.
Value own_metadata(const Layout& layout);

}  // namespace ferry::mega
