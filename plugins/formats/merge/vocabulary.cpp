#include "vocabulary.hpp"

#include "gguf_vocab/vocabulary.hpp"
#include "models/names.hpp"
#include "rows.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view logits_bias = "final_logits_bias";

}  // namespace

TensorInfo with_tokens_first(TensorInfo info) {
  if (info.name.ends_with(logits_bias) && info.shape.size() == 2 && info.shape[0] == 1)
    info.shape = info.shape.subspan(1);
  return info;
}

std::set<std::string> keys_of_token_rows(const InputModel& lead) {
  std::set<std::string> keys;
  for (const std::optional<models::Slot>& slot : {lead.facts().embedding(), lead.facts().head()}) {
    if (!slot) continue;
    keys.insert({lead.key_of(slot->name), lead.key_of(concat(models::module_of(slot->name), "bias"))});
  }
  for (const models::Tie& tie : lead.facts().ties()) {
    const auto is_of_tokens = [&](const models::Slot& slot) { return keys.contains(lead.key_of(slot.name)); };
    if (std::none_of(tie.begin(), tie.end(), is_of_tokens)) continue;
    for (const models::Slot& slot : tie) keys.insert(lead.key_of(slot.name));
  }
  // Gemma 4's second embedding has every token. Gemma 3n's ends before the special ones.
  for (const std::string& key : lead.keys()) {
    if (!key.ends_with(embedding_per_layer) && !key.ends_with(logits_bias)) continue;
    const ShapeView shape = with_tokens_first(lead.checkpoint().tensor(*lead.find(key))).shape;
    if (!shape.empty() && shape[0] == lead.embedding_rows()) keys.insert(key);
  }
  return keys;
}

Vocabulary::Vocabulary(const Recipe& recipe, const InputModels& inputs, const Session& session)
    : inputs_(inputs),
      source_(recipe.tokenizer->source.value_or(0)),
      own_(tokens_of(source_, session)),
      old_ids_(inputs.size()) {
  const TokenizerRule& rule = *recipe.tokenizer;
  std::map<const TokenRule*, Override> found;
  // Each tokenizer takes tens of megabytes, so the others are read one at a time.
  for (std::size_t model = 0; model < inputs.size(); ++model) {
    const std::optional<Tokens> other = model == source_ ? std::nullopt : std::optional{tokens_of(model, session)};
    const Tokens& tokens = other ? *other : own_;
    take_in(model, tokens, rule);
    for (const TokenRule& token : rule.tokens) {
      if (token.model.value_or(0) == model) found.emplace(&token, override_for(token, tokens));
    }
  }
  for (const TokenRule& token : rule.tokens) overrides_[find_or_add(token.token, nullptr, true)] = found.at(&token);
  const std::uint64_t count = own_.texts().size() + new_tokens_.size();
  if (count == 0) malformed("the tokenizer has no tokens");
  for (std::vector<std::uint32_t>& ids : old_ids_) ids.resize(count, absent);
  row_count_ = count + padding_to(count, rule.multiple);
}

Tokens Vocabulary::tokens_of(std::size_t model, const Session& session) const {
  if (auto tokens = Tokens::of(inputs_[model], session)) return std::move(*tokens);
  throw Error(Errc::invalid_argument,
              concat(quote(inputs_[model].label()), " has no ", vocab::tokenizer_file, ", so its tokens are not known"),
              "save its tokenizer with transformers, or leave the tokenizer out of the recipe");
}

std::uint32_t Vocabulary::find_or_add(const std::string& text, const Value* entry, bool may_add) {
  if (const auto id = own_.id_of(text)) return *id;
  if (const auto known = new_ids_.find(text); known != new_ids_.end()) return known->second;
  if (!may_add) return absent;
  const auto id = std::uint32_t(own_.texts().size() + new_tokens_.size());
  Value& added = new_tokens_.emplace_back(Value::dict());
  added.append("id", Value::integer(id));
  added.append("content", Value::string(text));
  for (const char* flag : {"single_word", "lstrip", "rstrip", "normalized", "special"})
    added.append(flag, Value::boolean(entry != nullptr && vocab::member(*entry, flag).bits != 0));
  return new_ids_[text] = id;
}

void Vocabulary::take_in(std::size_t model, const Tokens& tokens, const TokenizerRule& rule) {
  std::set<std::string_view> named;
  for (const TokenRule& token : rule.tokens) named.insert(token.token);
  std::map<std::uint64_t, const Value*> entries;
  for (const Value& entry : tokens.added().items) entries[vocab::member(entry, "id").bits] = &entry;
  std::vector<std::uint32_t>& ids = old_ids_[model];
  for (std::uint32_t old_id = 0; old_id < tokens.texts().size(); ++old_id) {
    if (tokens.texts()[old_id].empty()) continue;
    const std::uint32_t id =
        model == source_ ? old_id
                         : find_or_add(tokens.texts()[old_id], entries.contains(old_id) ? entries[old_id] : nullptr,
                                       !rule.source || named.contains(tokens.texts()[old_id]));
    if (id == absent) continue;
    if (id >= ids.size()) ids.resize(id + 1, absent);
    ids[id] = old_id;
  }
}

Vocabulary::Override Vocabulary::override_for(const TokenRule& rule, const Tokens& of_model) const {
  Override found{rule.model, 0, rule.is_forced};
  if (rule.model) {
    const std::string& wanted = rule.other_token.empty() ? rule.token : rule.other_token;
    const auto id = rule.other_id ? std::optional{std::uint32_t(*rule.other_id)} : of_model.id_of(wanted);
    if (!id || *id >= of_model.texts().size()) {
      throw Error(Errc::invalid_argument,
                  concat("line ", rule.line, ": ", quote(inputs_[*rule.model].label()), " has no token ",
                         rule.other_id ? concat(*rule.other_id) : quote(wanted)));
    }
    found.row = *id;
  }
  return found;
}

std::optional<std::uint64_t> Vocabulary::id_for(std::size_t model, std::uint64_t old_id) const {
  const std::vector<std::uint32_t>& ids = old_ids_[model];
  const auto found = old_id >= absent ? ids.end() : std::find(ids.begin(), ids.end(), old_id);
  return found == ids.end() ? std::nullopt : std::optional{std::uint64_t(found - ids.begin())};
}

View Vocabulary::rows_of(const std::string& key, std::size_t model, std::optional<std::size_t> base,
                         Catalog& catalog) const {
  const TensorInfo own = with_tokens_first(inputs_[model].checkpoint().tensor(*inputs_[model].find(key)));
  // Only a model whose rows are as long can lend any.
  std::vector<std::uint64_t> row_counts;
  for (const InputModel& input : inputs_) {
    const auto index = input.find(key);
    const ShapeView shape = index ? with_tokens_first(input.checkpoint().tensor(*index)).shape : ShapeView{};
    const bool is_alike =
        !shape.empty() && std::equal(shape.begin() + 1, shape.end(), own.shape.begin() + 1, own.shape.end());
    row_counts.push_back(is_alike ? shape[0] : 0);
  }
  std::vector<Source> matrices(inputs_.size());
  std::vector<RowPlan::Donor> donors;
  const auto take = [&](std::size_t from, std::uint32_t row) {
    if (row >= row_counts[from]) return false;
    if (!matrices[from]) matrices[from] = Floats{inputs_[from].checkpoint(), *inputs_[from].find(key)}.source();
    donors.push_back({std::uint32_t(from), row});
    return true;
  };

  RowPlan plan;
  for (std::uint32_t id = 0; id < old_ids_[model].size(); ++id) {
    donors.clear();
    const auto rule = overrides_.find(id);
    const bool is_ruled =
        rule != overrides_.end() && (rule->second.is_forced || old_ids_[model][id] >= row_counts[model]);
    if (is_ruled && rule->second.model && !take(*rule->second.model, rule->second.row))
      throw Error(Errc::invalid_argument,
                  concat(quote(inputs_[*rule->second.model].label()), " has no row ", rule->second.row, " that fits"));
    if (!is_ruled && !take(model, old_ids_[model][id]) && !(base && take(*base, old_ids_[*base][id]))) {
      for (std::size_t other = 0; other < inputs_.size(); ++other) take(other, old_ids_[other][id]);
    }
    plan.add_row(donors);
  }
  Shape shape{own.shape.begin(), own.shape.end()};
  shape[0] = row_count_;
  auto rows = planned_rows(std::move(plan), std::move(matrices), row_count_, element_count(own.shape.subspan(1)));
  return {catalog, dtype::f32, shape, compute_tiles(catalog, dtype::f32, element_count(shape), std::move(rows))};
}

}  // namespace ferry::merge
