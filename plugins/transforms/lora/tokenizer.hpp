// Giving a folded model the tokenizer that its adapter was trained with.
#pragma once

#include "lora/updates.hpp"

namespace ferry::lora {

/// The adapter whose tokenizer has added tokens that the base's lacks, among the embedding's `rows`. They need not
/// resize it, since many models come with rows to spare. Null if there is none.
const Operand* adapter_with_new_tokens(const std::vector<Update>& updates, std::uint64_t rows, const Base& base,
                                       const Session& session);

/// Puts the adapter's tokenizer in the place of the base's.
void take_tokenizer(const Operand& adapter, Catalog& catalog);

}  // namespace ferry::lora
