// Reading SentencePiece's tokenizer.model, which is a protocol buffer.
#pragma once

#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "vocabulary.hpp"

namespace ferry::vocab {

/// Fails for a model that llama.cpp would apply in another way than SentencePiece does.
Vocabulary read_sentencepiece(const Source& file, const Session& session);

}  // namespace ferry::vocab
