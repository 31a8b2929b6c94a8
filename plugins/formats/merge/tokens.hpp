// The tokens of one model, and which of them have the same meaning in others.
#pragma once

#include "inputs.hpp"

namespace ferry::merge {

/// As a model's tokenizer.json has them.
class Tokens {
 public:
  /// None if the model has no such file.
  static std::optional<Tokens> of(const InputModel& model, const Session& session);
  /// `owner` is for messages.
  static std::optional<Tokens> of(const CheckpointView& files, std::string_view owner, const Session& session);

  /// By id; empty where an id is not used.
  const std::vector<std::string>& texts() const { return texts_; }
  std::optional<std::uint32_t> id_of(std::string_view text) const;
  /// The entries of "added_tokens".
  const Value& added() const { return added_; }

 private:
  std::vector<std::string> texts_;
  std::vector<std::uint32_t> sorted_ids_;  ///< By their texts. A hash table would take four times the memory.
  Value added_;
};

/// Without a rule for the tokenizer, rows are merged by their numbers, which must then mean the same tokens.
void compare_tokens(const InputModels& inputs, Mismatches& mismatches, const Session& session);

}  // namespace ferry::merge
