#include "added_tokens.hpp"

#include "models/config.hpp"
#include "tokenizer_json.hpp"

namespace ferry::vocab {

AddedToken AddedToken::of(const std::string& text, const Value& entry) {
  AddedToken added{text, flag_of(member(entry, "special")) == true};
  for (const MatchingFlag& flag : matching_flags)
    added.matching.*flag.value = flag_of(member(entry, flag.name)) == true;
  return added;
}

AddedTokens added_tokens_in(const Value& list, const Value& settings, const Value& tokenizer) {
  AddedTokens tokens;
  const auto add = [&tokens](std::optional<std::uint64_t> id, const std::string& text, const Value& entry) {
    if (!id || text.empty()) malformed("the added token ", quote(text), " has no id, or no text");
    tokens[*id] = AddedToken::of(text, entry);
  };
  for (std::size_t at = 0; list.is(Value::Kind::dict) && at < list.entry_count(); ++at)
    add(id_of(list.value_at(at)), list.key_at(at).text, {});
  const Value& by_id = member(settings, "added_tokens_decoder");
  for (std::size_t at = 0; by_id.is(Value::Kind::dict) && at < by_id.entry_count(); ++at) {
    const Value& entry = by_id.value_at(at);
    add(parse_number<std::uint64_t>(by_id.key_at(at).text), member(entry, "content").text, entry);
  }
  for (const Value& entry : member(tokenizer, "added_tokens").items)
    add(id_of(member(entry, "id")), member(entry, "content").text, entry);
  return tokens;
}

AddedTokens added_tokens_of(const CheckpointView& checkpoint, const Session& session) {
  Value tokenizer;
  if (const auto file = checkpoint.companion(tokenizer_file)) {
    tokenizer =
        within([] { return "in " + quote(tokenizer_file); }, [&] { return read_tokenizer_json(*file, session).root; });
  }
  return added_tokens_in(companion_json(checkpoint, added_tokens_file, session),
                         companion_json(checkpoint, settings_file, session), tokenizer);
}

Value companion_json(const CheckpointView& checkpoint, std::string_view name, const Session& session) {
  const auto file = checkpoint.companion(name);
  return file ? within([name] { return "in " + quote(name); }, [&] { return config::read_json(*file, session); })
              : Value{};
}

}  // namespace ferry::vocab
