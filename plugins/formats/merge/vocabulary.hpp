// The vocabulary that a recipe's `tokenizer` asks for, and where each model has its tokens.
#pragma once

#include <set>

#include "ferry/view.hpp"
#include "tokens.hpp"

namespace ferry::merge {

/// The keys of the tensors that have a row for each token.
std::set<std::string> keys_of_token_rows(const InputModel& lead);

/// A tensor, with the tokens on its first axis if it has any. BART's bias of the logits is stored as one row, and so
/// loses an axis.
TensorInfo with_tokens_first(TensorInfo info);

class Vocabulary {
 public:
  Vocabulary(const Recipe& recipe, const InputModels& inputs, const Session& session);

  /// With the padding.
  std::uint64_t row_count() const { return row_count_; }
  /// The model whose tokenizer it is, or starts from.
  std::size_t source() const { return source_; }
  /// The entries that its "added_tokens" gains.
  const std::vector<Value>& new_tokens() const { return new_tokens_; }
  /// The id here of a model's token; none if it is not here.
  std::optional<std::uint64_t> id_for(std::size_t model, std::uint64_t old_id) const;

  /// A model's tensor with a row for each of these tokens. `base` lends what the model lacks.
  View rows_of(const std::string& key, std::size_t model, std::optional<std::size_t> base, Catalog& catalog) const;

 private:
  static constexpr std::uint32_t absent = UINT32_MAX;

  /// A TokenRule with its tokens looked up.
  struct Override {
    std::optional<std::size_t> model;
    std::uint32_t row;
    bool is_forced;
  };

  Tokens tokens_of(std::size_t model, const Session& session) const;
  std::uint32_t find_or_add(const std::string& text, const Value* entry, bool may_add);
  void take_in(std::size_t model, const Tokens& tokens, const TokenizerRule& rule);
  Override override_for(const TokenRule& rule, const Tokens& of_model) const;

  const InputModels& inputs_;
  std::size_t source_;
  Tokens own_;
  std::map<std::string, std::uint32_t, std::less<>> new_ids_;
  std::vector<Value> new_tokens_;
  std::vector<std::vector<std::uint32_t>> old_ids_;  ///< For each model, by the id here.
  std::map<std::uint32_t, Override> overrides_;      ///< By the id here.
  std::uint64_t row_count_ = 0;
};

}  // namespace ferry::merge
