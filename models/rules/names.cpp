#include "models/names.hpp"

#include "ferry/text.hpp"
#include "models/files.hpp"

namespace ferry::models {

std::string_view training_prefix_of(std::string_view name) {
  std::size_t length = 0;
  for (std::size_t end = name.find('.'); end != std::string_view::npos; end = name.find('.', length)) {
    if (!is_among(name.substr(length, end + 1 - length), training_prefixes)) break;
    length = end + 1;
  }
  return name.substr(0, length);
}

std::string without_training_wrappers(std::string_view name) {
  std::string plain;
  name.remove_prefix(training_prefix_of(name).size());
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
    if (!is_among(name.substr(0, dot), training_wrappers)) plain += name.substr(0, dot + 1);
    name.remove_prefix(dot + 1);
  }
  return plain.append(name);
}

std::string_view without_wrapper_suffix(std::string_view prefix, std::string_view key) {
  // That wrapper makes each modulation parameter a module of its own.
  constexpr std::string_view repeated = ".modulation";
  if (prefix.ends_with(video_prefix) && key.ends_with("modulation.modulation")) key.remove_suffix(repeated.size());
  return key;
}

bool is_weights_key(std::string_view key) {
  constexpr std::array keys{"state_dict",
                            "model",
                            "ema",
                            "module",
                            "net",
                            "network",
                            "weights",
                            "params",
                            "params_ema",
                            "model_ema",
                            "ema_model",
                            "model_state",
                            "model_state_dict",
                            "ema_state_dict",
                            "ema_model_state_dict",
                            "generator",
                            "teacher",
                            "student"};
  return is_among(lower_case(key), keys);
}

bool is_optimizer_key(std::string_view key) { return key.find("optim") != std::string_view::npos; }

bool is_sensitive_to_rounding(std::string_view name) {
  return is_among(leaf_of(name), std::array{"e_score_correction_bias", "A_log", "dt_bias", "sinks"});
}

bool is_recomputed_buffer(std::string_view name) {
  constexpr std::array leaves{"inv_freq",    "position_ids",        "token_type_ids", "masked_bias",
                              "causal_mask", "num_batches_tracked", "_extra_state"};
  return is_among(leaf_of(name), leaves) || name.ends_with(".attn.bias") || name.ends_with(".attention.bias");
}

// The head lies beside the "model" that holds the embedding, or else at the top.
std::string usual_head_name(std::string_view embedding) {
  constexpr std::string_view inside = "model.embed_tokens.weight";
  const bool is_nested = embedding.ends_with(concat('.', inside));
  return concat(is_nested ? embedding.substr(0, embedding.size() - inside.size()) : "", "lm_head.weight");
}

TokenRole usual_role(std::string_view name) {
  constexpr std::array heads{"lm_head",           "embed_out",       "proj_out",
                             "output_projection", "vocab_projector", "output_layer"};
  constexpr std::array embeddings{"embed_tokens", "wte", "embed_in", "word_embeddings", "tok_embeddings", "embeddings"};
  if (!name.ends_with(".weight") && !name.ends_with(".bias")) return TokenRole::none;
  const std::string_view path = name.substr(0, name.rfind('.'));
  // Attention blocks have a "proj_out" or an "output" too, but those lie in numbered layers.
  if (path.find_first_of("0123456789") != std::string_view::npos && leaf_of(path) != "lm_head" &&
      !is_among(leaf_of(path), embeddings))
    return TokenRole::none;
  if (is_among(leaf_of(path), heads) || is_among(leaf_of(path), std::array{"head", "output"}) ||
      path.ends_with("predictions.decoder") || path.ends_with("lm_head.decoder"))
    return TokenRole::head;
  if (leaf_of(path) == "shared") return TokenRole::shared_embedding;
  return is_among(leaf_of(path), embeddings) ? TokenRole::embedding : TokenRole::none;
}

}  // namespace ferry::models
