// How byte-level BPE cuts text into words. llama.cpp has each way built in, and a file names one in tokenizer.ggml.pre.
#pragma once

#include "vocabulary.hpp"

namespace ferry::vocab {

struct Splitter {
  std::string_view name;
  std::string_view regex;        ///< Empty for GPT-2's, which ByteLevel has built in.
  bool isolates_digits = false;  ///< A step before that.
  bool ignores_merges = false;   ///< A word that is a token is not built from merges.
  bool adds_bos = false;         ///< What llama.cpp does where a file does not say.
};

/// Null if it is not known. Several names stand for one splitter.
const Splitter* splitter_named(std::string_view name);

/// The one that tokenizer.json describes. Fails if llama.cpp is not known to have it.
const Splitter& splitter_of(const Value& tokenizer);

}  // namespace ferry::vocab
