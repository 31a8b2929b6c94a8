// Keeping a model folder's config and tokenizer true to the folded weights.
#pragma once

#include "task_head.hpp"

namespace ferry::lora {

/// The first axis of one of the base's tensors, before and after.
struct Resizing {
  std::uint64_t from;
  std::uint64_t to;
  const Saved* saved;  ///< Null if the tensor is not replaced.
};

/// None if the adapters leave the number of tokens as it is.
std::optional<Resizing> resized_vocabulary(const Changes& changes, const Base& base);

/// Returns which tensors that config then needs stored, and by what names.
Names update_model_files(const std::vector<Update>& updates, const Changes& changes,
                         const std::vector<models::Tie>& broken_ties, const Base& base, Catalog& catalog);

}  // namespace ferry::lora
