#include "added_tokens.hpp"

#include "models/config.hpp"
#include "tokenizer_json.hpp"

namespace ferry::vocab {

AddedTokens added_tokens_of(const CheckpointView& checkpoint, const Session& session) {
  AddedTokens tokens;
  if (const auto file = checkpoint.companion(tokenizer_file)) {
    const TokenizerJson json =
        within([] { return "in " + quote(tokenizer_file); }, [&] { return read_tokenizer_json(*file, session); });
    for (const Value& entry : member(json.root, "added_tokens").items) {
      if (const auto id = id_of(member(entry, "id"))) tokens[*id] = member(entry, "content").text;
    }
  } else if (const auto list = config::Config::of(checkpoint, added_tokens_file, session)) {
    const Value& ids = list->root();
    for (std::size_t at = 0; at < ids.entry_count(); ++at) {
      if (const auto id = id_of(ids.value_at(at))) tokens[*id] = ids.key_at(at).text;
    }
  }
  return tokens;
}

}  // namespace ferry::vocab
