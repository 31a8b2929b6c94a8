// Keeping a model folder's config and tokenizer true to the folded weights.
#pragma once

#include "task_head.hpp"

namespace ferry::lora {

/// Returns which tensors that config then needs stored, and by what names.
Names update_model_files(const Changes& changes, const std::vector<models::Tie>& broken_ties, const Base& base,
                         Catalog& catalog);

}  // namespace ferry::lora
