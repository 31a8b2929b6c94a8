// Keeping a model folder's config and tokenizer true to the folded weights.
#pragma once

#include "changes.hpp"

namespace ferry::lora {

void update_model_files(const Changes& changes, bool is_head_untied, const Base& base, Catalog& catalog);

}  // namespace ferry::lora
