#include "sentencepiece.hpp"

#include <protozero/pbf_reader.hpp>

namespace ferry::vocab {
namespace {

using protozero::pbf_reader;

// The fields of sentencepiece_model.proto, each with its wire type, so that one of another type is skipped.
constexpr std::uint32_t number_field(std::uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t bytes_field(std::uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::length_delimited);
}
constexpr std::uint32_t model_pieces = bytes_field(1);
constexpr std::uint32_t model_trainer = bytes_field(2);
constexpr std::uint32_t model_normalizer = bytes_field(3);
constexpr std::uint32_t piece_text = bytes_field(1);
constexpr std::uint32_t piece_score = protozero::tag_and_type(2U, protozero::pbf_wire_type::fixed32);
constexpr std::uint32_t piece_type = number_field(3);
constexpr std::uint32_t trainer_algorithm = number_field(3);
constexpr std::uint32_t trainer_byte_fallback = number_field(35);
constexpr std::uint32_t normalizer_rules = bytes_field(2);
constexpr std::uint32_t normalizer_dummy_prefix = number_field(3);
constexpr std::uint64_t bpe_algorithm = 2;

struct ModelProto {
  Vocabulary vocabulary;
  bool is_bpe = false;
  bool falls_back_to_bytes = false;
  bool changes_characters = false;
};

Token piece_of(pbf_reader message) {
  Token token;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case piece_text: token.text = message.get_string(); break;
      case piece_score: token.score = message.get_float(); break;
      case piece_type: token.type = TokenType(message.get_enum()); break;
      default: message.skip();
    }
  }
  if (token.type < TokenType::normal || token.type > TokenType::byte || !is_utf8(token.text))
    malformed("the piece ", quote(token.text), " has an unknown type, or is not UTF-8");
  return token;
}

void read_trainer(pbf_reader message, ModelProto& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case trainer_algorithm: model.is_bpe = message.get_uint64() == bpe_algorithm; break;
      case trainer_byte_fallback: model.falls_back_to_bytes = message.get_uint64() != 0; break;
      default: message.skip();
    }
  }
}

void read_normalizer(pbf_reader message, ModelProto& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case normalizer_rules: model.changes_characters = !message.get_view().empty(); break;
      case normalizer_dummy_prefix: model.vocabulary.adds_space_prefix = message.get_uint64() != 0; break;
      default: message.skip();
    }
  }
}

ModelProto model_of(const std::string& bytes, const Session& session) try {
  ModelProto model;
  model.vocabulary.adds_space_prefix = true;
  std::vector<Token>& tokens = model.vocabulary.tokens;
  for (pbf_reader message{bytes}; message.next();) {
    switch (message.tag_and_type()) {
      case model_pieces:
        session.check_limit(Limit::objects, tokens.size() + 1, "the number of pieces");
        tokens.push_back(piece_of(message.get_message()));
        break;
      case model_trainer: read_trainer(message.get_message(), model); break;
      case model_normalizer: read_normalizer(message.get_message(), model); break;
      default: message.skip();
    }
  }
  return model;
} catch (const protozero::exception&) {
  return {};
}

}  // namespace

Vocabulary read_sentencepiece(const Source& file, const Session& session) {
  session.check_limit(Limit::header_bytes, file.size(), "the file's size");
  ModelProto model = model_of(file.read_all(), session);
  if (model.vocabulary.tokens.empty()) {
    throw Error(Errc::malformed, "it is damaged, or is no SentencePiece model",
                "fetch it again, or name a folder that has the model's tokenizer.json with --companions");
  }
  const std::string_view obstacle = !model.is_bpe                ? "that is not BPE"
                                    : !model.falls_back_to_bytes ? "without byte fallback"
                                    : model.changes_characters   ? "that normalises characters"
                                                                 : "";
  if (!obstacle.empty()) {
    throw Error(Errc::unsupported, concat("llama.cpp would give other ids than a SentencePiece model ", obstacle),
                "--layout keep writes a plain container");
  }
  model.vocabulary.scheme = Scheme::sentencepiece;
  return std::move(model.vocabulary);
}

}  // namespace ferry::vocab
