#include "mega/model_info.hpp"

#include <array>

#include "common/json_reader.hpp"
#include "ferry/encoding.hpp"
#include "mega/keys.hpp"
#include "models/python_json.hpp"

namespace ferry::mega {
namespace {

using Kind = Value::Kind;

const Value* member(const Value* object, std::string_view name, Kind kind) {
  const Value* value = object == nullptr ? nullptr : object->find(name);
  return value != nullptr && value->is(kind) ? value : nullptr;
}

std::string_view text_of(const Value* object, std::string_view name) {
  const Value* value = member(object, name, Kind::string);
  return value == nullptr ? std::string_view{} : value->text;
}

/// Null if the file is not there.
Value read_companion(const Layout& layout, std::string_view name) {
  const auto file = layout.checkpoint().companion(name);
  if (!file) return {};
  return within([name] { return "in " + quote(name); },
                [&] {
                  layout.check_limit(Limit::header_bytes, file->size(), "its size");
                  const std::string text = decode_text(file->read_all());
                  return name == "tokenizer.json" ? read_json(text, layout.limit(Limit::objects))
                                                  : config::parse_python_json(text, layout);
                });
}

Value model_keys(const Layout& layout) {
  const Value config = read_companion(layout, "config.json");
  Value keys = Value::dict();
  if (!config.is(Kind::dict)) return keys;
  const Value* text_config = member(&config, "text_config", Kind::dict);
  std::string_view architecture = text_of(&config, "model_type");
  if (architecture.empty()) architecture = text_of(text_config, "model_type");
  if (architecture.empty()) architecture = "unknown";
  keys.append(key::architecture, Value::string(architecture));
  if (const std::string_view folder = layout.checkpoint().folder_name(); !folder.empty() && is_utf8(folder)) {
    keys.append(key::name, Value::string(folder));
    keys.append(key::basename, Value::string(folder));
  }
  if (const Value* classes = member(&config, "architectures", Kind::list)) keys.append("model.architectures", *classes);

  constexpr std::array<std::pair<const char*, const char*>, 7> sizes{
      {{"max_position_embeddings", "context_length"},
       {"hidden_size", "embedding_length"},
       {"num_hidden_layers", "block_count"},
       {"intermediate_size", "feed_forward_length"},
       {"num_attention_heads", "attention.head_count"},
       {"num_key_value_heads", "attention.head_count_kv"},
       {"vocab_size", "vocab_size"}}};
  for (const auto& [theirs, ours] : sizes) {
    if (const Value* size = member(text_config, theirs, Kind::integer))
      keys.append(concat(architecture, '.', ours), *size);
  }
  const Value* rope = member(member(text_config, "rope_parameters", Kind::dict), "rope_dim", Kind::integer);
  if (rope == nullptr) rope = member(text_config, "head_dim", Kind::integer);
  if (rope != nullptr) keys.append(concat(architecture, ".rope.dimension_count"), *rope);
  return keys;
}

Value tokens_by_id(const Value& vocabulary) {
  Value tokens = Value::list(std::vector<Value>(vocabulary.entry_count(), Value::string("")));
  for (std::size_t at = 0; at < vocabulary.entry_count(); ++at) {
    const Value& id = vocabulary.value_at(at);
    if (!id.is(Kind::integer) || id.bits >= tokens.items.size())
      malformed("the vocabulary's ids have gaps, at token ", quote(vocabulary.key_at(at).text));
    tokens.items[id.bits] = vocabulary.key_at(at);
  }
  return tokens;
}

/// Newer files hold each merge as a pair.
Value merges_as_text(const Value* merges) {
  Value texts = Value::list();
  if (merges == nullptr) return texts;
  texts.items.reserve(merges->items.size());
  for (const Value& merge : merges->items) {
    Value& text = texts.items.emplace_back(Value::string(merge.text));
    for (const Value& part : merge.items) text.text += concat(&part == merge.items.data() ? "" : " ", part.text);
  }
  return texts;
}

/// -1 if it has none.
Value token_id(std::string_view token, const Value& tokenizer, const Value& vocabulary) {
  if (token.empty()) return Value::integer(-1);
  if (const Value* id = vocabulary.find(token)) return *id;
  if (const Value* added = member(&tokenizer, "added_tokens", Kind::list)) {
    for (const Value& one : added->items) {
      if (const Value* id = member(&one, "id", Kind::integer); id != nullptr && text_of(&one, "content") == token)
        return *id;
    }
  }
  return Value::integer(-1);
}

Value tokenizer_keys(const Layout& layout) {
  const Value tokenizer = read_companion(layout, "tokenizer.json");
  Value keys = Value::dict();
  if (tokenizer.is(Kind::null)) return keys;
  const Value* model = member(&tokenizer, "model", Kind::dict);
  const Value* vocabulary = member(model, "vocab", Kind::dict);
  if (vocabulary == nullptr) malformed("MEGA has no keys for a tokenizer of type ", quote(text_of(model, "type")));
  keys.append("tokenizer.model", Value::string(lower_case(text_of(model, "type"))));
  keys.append("tokenizer.tokens", tokens_by_id(*vocabulary));
  keys.append("tokenizer.token_type", Value::list(std::vector<Value>(vocabulary->entry_count(), Value::integer(0))));
  keys.append("tokenizer.merges", merges_as_text(member(model, "merges", Kind::list)));
  keys.append("tokenizer.pre_tokenizer", Value::string("bytelevel"));

  const Value config = read_companion(layout, "tokenizer_config.json");
  constexpr std::array<std::pair<const char*, const char*>, 4> specials{{{"bos_token", "bos_token"},
                                                                         {"eos_token", "eos_token"},
                                                                         {"unk_token", "unknown_token"},
                                                                         {"pad_token", "padding_token"}}};
  for (const auto& [theirs, ours] : specials) {
    const Value* described = member(&config, theirs, Kind::dict);
    const std::string_view token = described != nullptr ? text_of(described, "content") : text_of(&config, theirs);
    keys.append(concat("tokenizer.", ours), Value::string(token));
    keys.append(concat("tokenizer.", ours, "_id"), token_id(token, tokenizer, *vocabulary));
  }
  for (const char* name : {"add_bos_token", "add_eos_token"}) {
    const Value* adds = member(&config, name, Kind::boolean);
    keys.append(concat("tokenizer.", name), adds != nullptr ? *adds : Value::boolean(false));
  }
  return keys;
}

/// The weights are worth converting even if a file beside them is not usable.
void add_keys(Value& metadata, Value (*find_keys)(const Layout&), std::string_view subject, const Layout& layout) {
  try {
    Value keys = find_keys(layout);
    for (std::size_t at = 0; at < keys.entry_count(); ++at) {
      if (metadata.find(keys.key_at(at).text) == nullptr)
        metadata.append(keys.key_at(at), std::move(keys.value_at(at)));
    }
  } catch (const Error& error) {
    if (error.code() != Errc::malformed) throw;
    layout.warn(concat("left out the ", subject, " metadata: ", error.message()));
  }
}

}  // namespace

Value own_metadata(const Layout& layout) {
  Value given = layout.checkpoint().metadata();
  Value kept = Value::dict();
  for (std::size_t at = 0; at < given.entry_count(); ++at) {
    const std::string& name = given.key_at(at).text;
    if (!is_utf8(name)) throw Error(Errc::unsupported, "MEGA cannot store the metadata key " + quote(name));
    if (!is_structural(name, given.value_at(at))) {
      kept.append(name, std::move(given.value_at(at)));
    } else if (name != key::shard_count && name != key::architecture) {
      layout.note(concat("left out the source's metadata ", quote(name), ", which in MEGA describes the file itself"));
    }
  }
  return kept;
}

Value describe_model(const Layout& layout) {
  Value metadata = own_metadata(layout);
  add_keys(metadata, model_keys, "model", layout);
  if (metadata.find("tokenizer.tokens") == nullptr) add_keys(metadata, tokenizer_keys, "tokenizer", layout);
  return metadata;
}

}  // namespace ferry::mega
