#include "splitters.hpp"

#include "models/python_json.hpp"
#include "tokenizer_json.hpp"

namespace ferry::vocab {
namespace {

constexpr std::string_view llama_3_regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen_2_regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_regex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt_4o_regex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Of those that are alike, the first is written.
constexpr auto splitters = std::to_array<Splitter>({
    {"gpt-2", {}},
    {"phi-2", {}},
    {"smollm", {}, true},
    {"starcoder", {}, true},
    {"llama-bpe", llama_3_regex, false, true, true},
    {"llama3", llama_3_regex, false, true, true},
    {"llama-v3", llama_3_regex, false, true, true},
    {"dbrx", llama_3_regex},
    {"smaug-bpe", llama_3_regex},
    {"qwen2", qwen_2_regex},
    {"deepseek-r1-qwen", qwen_2_regex},
    {"tekken", tekken_regex, false, true, true},
    {"gpt-4o", gpt_4o_regex},
});

bool is_byte_level(const Value& step, bool uses_own_regex) {
  return member(step, "type").text == "ByteLevel" && flag_of(member(step, "add_prefix_space")) == false &&
         flag_of(member(step, "use_regex")).value_or(true) == uses_own_regex;
}

/// Each of the regexes matches all of any text, so keeping only the matches is the same as isolating them.
bool is_split_by(const Value& step, std::string_view regex) {
  const bool is_inverted = flag_of(member(step, "invert")) == true;
  return member(step, "type").text == "Split" && member(member(step, "pattern"), "Regex").text == regex &&
         member(step, "behavior").text == (is_inverted ? "Removed" : "Isolated");
}

bool are_steps_of(const Splitter& splitter, const std::vector<const Value*>& steps) {
  const bool has_regex = !splitter.regex.empty();
  if (steps.size() != (has_regex || splitter.isolates_digits ? 2 : 1) || !is_byte_level(*steps.back(), !has_regex))
    return false;
  const Value& first = *steps.front();
  if (has_regex) return is_split_by(first, splitter.regex);
  return !splitter.isolates_digits ||
         (member(first, "type").text == "Digits" && flag_of(member(first, "individual_digits")) == true);
}

}  // namespace

const Splitter* splitter_named(std::string_view name) {
  const auto* found =
      std::find_if(splitters.begin(), splitters.end(), [name](const Splitter& one) { return one.name == name; });
  return found == splitters.end() ? nullptr : found;
}

const Splitter& splitter_of(const Value& tokenizer) {
  const Value& described = member(tokenizer, "pre_tokenizer");
  const std::vector<const Value*> steps = steps_of(described);
  const bool ignores_merges = flag_of(member(member(tokenizer, "model"), "ignore_merges")) == true;
  for (const Splitter& splitter : splitters) {
    if (splitter.ignores_merges == ignores_merges && are_steps_of(splitter, steps)) return splitter;
  }
  throw Error(
      Errc::unsupported,
      concat("llama.cpp is not known to have the splitter (pre_tokenizer) ",
             printable(config::python_json(described).substr(0, 600)), ignores_merges ? " with ignore_merges" : ""),
      "if it has, give its name for tokenizer.ggml.pre with -o gguf-pre=NAME; --layout keep writes a plain container");
}

}  // namespace ferry::vocab
