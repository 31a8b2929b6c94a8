#include "tokens.hpp"

#include "gguf_vocab/tokenizer_json.hpp"

namespace ferry::merge {
namespace {

// Ten times the largest in use.
constexpr std::uint64_t most_tokens = 3'000'000;
constexpr const char* tokenizer_hint =
    "merge by a recipe with 'tokenizer_source: base' or 'tokenizer_source: union', to match the rows by their tokens";

/// Makers leave such tokens for fine-tunes to rename.
bool is_placeholder(std::string_view token) {
  const std::string text = lower_case(token);
  return text.find_first_of("<[") == 0 &&
         (text.find("reserved") != std::string::npos || text.find("unused") != std::string::npos ||
          text.find("control_") != std::string::npos || text.find("special_") != std::string::npos);
}

void compare_ids(const Tokens& first, const Tokens& other, const std::string& kind, Mismatches& mismatches) {
  for (std::size_t id = 0; id < std::min(first.texts().size(), other.texts().size()); ++id) {
    const std::string& own = first.texts()[id];
    const std::string& foreign = other.texts()[id];
    if (own == foreign || own.empty() || foreign.empty()) continue;
    const bool is_renamed =
        (is_placeholder(own) && !first.id_of(foreign)) || (is_placeholder(foreign) && !other.id_of(own));
    if (!is_renamed) mismatches.add(kind, concat(quote(foreign), " for ", quote(own), " (", id, ')'), tokenizer_hint);
  }
}

/// Many embeddings have spare rows, which a fine-tune can give to new tokens without any change of shape.
void warn_of_lost_tokens(const Tokens& kept, const InputModel& lead, const Tokens& other, const InputModel& input,
                         const Session& session) {
  std::vector<std::string_view> lost;
  const std::size_t rows = std::min<std::uint64_t>(other.texts().size(), lead.embedding_rows().value_or(0));
  for (std::size_t id = kept.texts().size(); id < rows; ++id) {
    if (!other.texts()[id].empty()) lost.push_back(other.texts()[id]);
  }
  if (lost.empty()) return;
  session.warn(concat(quote(input.label()), " adds the tokens ", quote_some(lost), ", which the tokenizer of ",
                      quote(lead.label()), " lacks; a recipe with 'tokenizer_source: union' keeps them"));
}

}  // namespace

std::optional<Tokens> Tokens::of(const InputModel& model, const Session& session) {
  return of(model.checkpoint(), quote(model.label()), session);
}

std::optional<Tokens> Tokens::of(const CheckpointView& files, std::string_view owner, const Session& session) {
  const auto file = files.companion(vocab::tokenizer_file);
  if (!file) return std::nullopt;
  return within([&] { return concat("in the tokenizer of ", owner); },
                [&] {
                  vocab::TokenizerJson json = vocab::read_tokenizer_json(*file, session);
                  Tokens tokens;
                  const auto add = [&tokens](std::string text, std::uint64_t id) {
                    if (id >= most_tokens) malformed("the token ", quote(text), " has the id ", id);
                    if (id >= tokens.texts_.size()) tokens.texts_.resize(id + 1);
                    tokens.texts_[id] = std::move(text);
                  };
                  for (auto& [text, id] : json.ids) add(std::move(text), id);
                  tokens.added_ = Value::list(vocab::member(json.root, "added_tokens").items);
                  for (const Value& entry : tokens.added_.items)
                    add(vocab::member(entry, "content").text, vocab::member(entry, "id").bits);
                  for (std::uint32_t id = 0; id < tokens.texts_.size(); ++id) {
                    if (!tokens.texts_[id].empty()) tokens.sorted_ids_.push_back(id);
                  }
                  std::stable_sort(tokens.sorted_ids_.begin(), tokens.sorted_ids_.end(),
                                   [&tokens](std::uint32_t one, std::uint32_t other) {
                                     return tokens.texts_[one] < tokens.texts_[other];
                                   });
                  return tokens;
                });
}

std::optional<std::uint32_t> Tokens::id_of(std::string_view text) const {
  const auto found =
      std::lower_bound(sorted_ids_.begin(), sorted_ids_.end(), text,
                       [this](std::uint32_t id, std::string_view wanted) { return texts_[id] < wanted; });
  return found != sorted_ids_.end() && texts_[*found] == text ? std::optional{*found} : std::nullopt;
}

void compare_tokens(const InputModels& inputs, Mismatches& mismatches, const Session& session) {
  const InputModel& lead = inputs.front();
  std::optional<Tokens> first;
  for (const InputModel& input : inputs) {
    if (&input == &lead) continue;
    const auto differs = [&](std::string_view name) -> std::optional<bool> {
      const auto one = lead.checkpoint().companion(name);
      const auto other = input.checkpoint().companion(name);
      return one && other ? std::optional{!has_same_bytes(*one, *other)} : std::nullopt;
    };
    const std::string kind = concat(quote(input.label()), " has other tokens than ", quote(lead.label()), ':');
    if (const auto are_different = differs(vocab::tokenizer_file)) {
      if (!*are_different) continue;
      if (!first) first = Tokens::of(lead, session);
      const Tokens own = *Tokens::of(input, session);
      compare_ids(*first, own, kind, mismatches);
      warn_of_lost_tokens(*first, lead, own, input, session);
      continue;
    }
    for (const std::string_view name : {vocab::sentencepiece_file, std::string_view{"vocab.txt"}}) {
      if (differs(name) != true) continue;
      mismatches.add(kind, concat("its ", name, " differs"),
                     "save both tokenizers with transformers, which writes a tokenizer.json that can be compared");
    }
  }
}

}  // namespace ferry::merge
