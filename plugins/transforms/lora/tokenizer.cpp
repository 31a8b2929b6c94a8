#include "tokenizer.hpp"

#include <set>

#include "gguf_vocab/added_tokens.hpp"
#include "gguf_vocab/vocabulary.hpp"
#include "models/files.hpp"

namespace ferry::lora {
namespace {

std::vector<std::string> tokenizer_files(const CheckpointView& checkpoint) {
  std::vector<std::string> names = checkpoint.companions();
  std::erase_if(names, [](const std::string& name) {
    return name.find('/') != std::string::npos || !models::is_tokenizer_file(name);
  });
  return names;
}

/// Trainers save the tokenizer beside the adapter, mostly as it came, and it can have tens of megabytes.
bool may_have_other_tokens(const CheckpointView& adapter, const CheckpointView& base) {
  return std::ranges::any_of(vocab::files_of_added_tokens, [&](std::string_view name) {
    const auto own = adapter.companion(name);
    const auto original = base.companion(name);
    return own && (!original || !ferry::has_same_bytes(*own, *original));
  });
}

/// Ids with their texts.
using TokenSet = std::set<std::pair<std::uint64_t, std::string>>;

/// The adapter's added tokens that have a row, and that the base has not.
TokenSet new_tokens_of(const Operand& adapter, const vocab::AddedTokens& known, std::uint64_t rows,
                       const Session& session) {
  TokenSet tokens;
  std::vector<std::string> without_row;
  for (const auto& [id, token] : within([&] { return "adapter " + quote(adapter.name); },
                                        [&] { return vocab::added_tokens_of(adapter.checkpoint, session); })) {
    const auto old = known.find(id);
    if (old != known.end() && old->second.text == token.text) continue;
    if (id < rows) tokens.emplace(id, token.text);
    if (id >= rows) without_row.push_back(token.text);
  }
  if (!without_row.empty()) {
    session.warn(concat("the tokenizer of adapter ", quote(adapter.name), " adds ", quote_some(without_row),
                        ", but the adapter has no embedding with their rows, so the model will not know them"));
  }
  return tokens;
}

}  // namespace

const Operand* adapter_with_new_tokens(const std::vector<Update>& updates, std::uint64_t rows, const Base& base,
                                       const Session& session) {
  if (tokenizer_files(base.checkpoint()).empty()) return nullptr;
  std::set<const Operand*> adapters;
  for (const Update& update : updates) adapters.insert(update.operand);
  std::optional<vocab::AddedTokens> known;
  const Operand* found = nullptr;
  TokenSet found_tokens;
  for (const Operand* adapter : adapters) {
    if (!may_have_other_tokens(adapter->checkpoint, base.checkpoint())) continue;
    if (!known) known = vocab::added_tokens_of(base.checkpoint(), session);
    TokenSet tokens = new_tokens_of(*adapter, *known, rows, session);
    if (std::includes(found_tokens.begin(), found_tokens.end(), tokens.begin(), tokens.end())) continue;
    if (!std::includes(tokens.begin(), tokens.end(), found_tokens.begin(), found_tokens.end())) {
      throw Error(Errc::invalid_argument,
                  concat("the adapters ", quote(found->name), " and ", quote(adapter->name),
                         " were trained with different added tokens, and one tokenizer cannot serve both"),
                  "move the tokenizer's files out of the folder of the adapter whose tokens are not wanted");
    }
    found = adapter;
    found_tokens = std::move(tokens);
  }
  return found;
}

void take_tokenizer(const Operand& adapter, Catalog& catalog) {
  std::vector<std::string> taken;
  for (const std::string& name : tokenizer_files(adapter.checkpoint)) {
    const auto file = adapter.checkpoint.companion(name);
    if (!file) continue;
    catalog.check_limit(Limit::header_bytes, file->size(), "a tokenizer file's size");
    catalog.set_companion(name, file->read_all());
    taken.push_back(name);
  }
  if (taken.empty()) {
    return catalog.warn(concat("adapter ", quote(adapter.name),
                               " has no tokenizer, so the base's stays; if the new rows are for added tokens, save the "
                               "tokenizer of the training into the adapter's folder, and fold again"));
  }
  // transformers 5 no longer writes these two, but still reads the base's over what the adapter's files say.
  for (const std::string_view name : {vocab::added_tokens_file, std::string_view{"special_tokens_map.json"}}) {
    if (!models::is_among(name, taken) && models::is_among(vocab::tokenizer_file, taken))
      catalog.remove_companion(name);
  }
  catalog.note(concat("took ", quote_some(taken, taken.size()), " from the adapter"));
}

}  // namespace ferry::lora
