// A tokenizer as llama.cpp describes it. It lies between the files of a model folder and the metadata of a GGUF file.
#pragma once

#include <map>

#include "ferry/value.hpp"

namespace ferry::vocab {

/// The numbers are llama.cpp's, and SentencePiece's too.
enum class TokenType : std::int32_t { normal = 1, unknown, control, user_defined, unused, byte };

/// How `tokenizers` finds an added token in a text. llama.cpp has no such flags, so they are kept only for the way
/// back.
struct Matching {
  bool strips_left = false;
  bool strips_right = false;
  bool is_whole_word = false;
  bool is_normalised = false;
};

/// One of those, with its name in tokenizer.json.
struct MatchingFlag {
  std::string_view name;
  bool Matching::*value;
};
inline constexpr auto matching_flags = std::to_array<MatchingFlag>({{"single_word", &Matching::is_whole_word},
                                                                    {"lstrip", &Matching::strips_left},
                                                                    {"rstrip", &Matching::strips_right},
                                                                    {"normalized", &Matching::is_normalised}});

struct Token {
  std::string text;
  TokenType type = TokenType::normal;
  float score = 0;  ///< In SentencePiece, the pair that makes the token with the highest score is merged first.
  Matching matching = {};
};

enum class Scheme { bpe, sentencepiece, wordpiece };

/// A special token, as a model folder and llama.cpp call it.
struct Role {
  std::string_view name;
  std::string_view gguf_name;
};
inline constexpr auto roles = std::to_array<Role>(
    {{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"sep", "seperator"}, {"pad", "padding"}, {"mask", "mask"}});

/// What SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "▁";
/// What WordPiece puts before a piece that does not start a word.
inline constexpr std::string_view continuation_mark = "##";

inline constexpr std::string_view tokenizer_file = "tokenizer.json";
inline constexpr std::string_view sentencepiece_file = "tokenizer.model";
inline constexpr std::string_view settings_file = "tokenizer_config.json";
inline constexpr std::string_view added_tokens_file = "added_tokens.json";
inline constexpr std::string_view default_template = "default";

struct Vocabulary {
  Scheme scheme = Scheme::bpe;
  std::string splitter;  ///< llama.cpp's name for the way in which text is cut into words.
  std::vector<Token> tokens;
  Value merges;                                           ///< Of BPE: a list, packed or not, of "left right".
  std::map<std::string_view, std::uint64_t> special_ids;  ///< By the name of the role.
  std::map<std::string, std::string> chat_templates;      ///< By name.

  bool adds_bos = false;
  bool adds_eos = false;
  bool adds_space_prefix = false;
  std::string prepend_scheme;                ///< Of a Metaspace splitter; empty if there is none.
  bool strips_after_special_tokens = false;  ///< The spaces after one are dropped, as in Phi-3.
  std::optional<bool> cleans_spaces;
  std::optional<bool> composes;  ///< Text is brought into Unicode's form NFC.
  std::optional<bool> lowercases;
  std::optional<bool> strips_accents;
};

/// A null value if `object` is none, or lacks the key.
inline const Value& member(const Value& object, std::string_view key) {
  static const Value nothing;
  const Value* value = object.find(key);
  return value == nullptr ? nothing : *value;
}

inline std::optional<bool> flag_of(const Value& value) {
  return value.is(Value::Kind::boolean) ? std::optional{value.bits != 0} : std::nullopt;
}

inline std::optional<std::uint64_t> id_of(const Value& value) {
  const bool is_id =
      value.is(Value::Kind::unsigned_integer) || (value.is(Value::Kind::integer) && value.as_integer() >= 0);
  return is_id ? std::optional{value.bits} : std::nullopt;
}

inline std::string with_replaced(std::string_view text, std::string_view old, std::string_view with) {
  std::string made;
  for (std::size_t at = text.find(old); at != std::string_view::npos; at = text.find(old)) {
    made.append(text.substr(0, at)).append(with);
    text.remove_prefix(at + old.size());
  }
  return made.append(text);
}

}  // namespace ferry::vocab
