#include "models/model.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

using Names = std::vector<std::string_view>;

config::Config config_of(std::string_view name, std::string_view more = "") {
  return {concat(R"({"architectures": [")", name, "\"]", more.empty() ? "" : ", ", more, '}'), 1000};
}

/// "a.weight b.weight?", where the mark means that it is not stored.
std::string text_of(const std::vector<models::Tie>& ties) {
  std::string text;
  for (const models::Tie& tie : ties) {
    for (const models::Slot& slot : tie) text += concat(slot.name, slot.index ? " " : "? ");
    text.back() = ';';
  }
  return text;
}

TEST_CASE("model classes: the head and its tie are those of the class") {
  const auto ties = [](std::string_view name, std::string_view more, const Names& names) {
    return text_of(models::Model{config_of(name, more).root(), names}.ties());
  };
  CHECK(ties("LlamaForCausalLM", "", {"model.embed_tokens.weight"}).empty());
  CHECK(ties("LlamaForCausalLM", R"("tie_word_embeddings": true)", {"model.embed_tokens.weight"}) ==
        "model.embed_tokens.weight lm_head.weight?;");
  CHECK(ties("LlamaModel", R"("tie_word_embeddings": true)", {"embed_tokens.weight"}).empty());
  CHECK(ties("GPT2LMHeadModel", "", {"wte.weight"}) == "wte.weight lm_head.weight?;");
  CHECK(ties("WhisperForConditionalGeneration", "", {"model.decoder.embed_tokens.weight"}) ==
        "model.decoder.embed_tokens.weight proj_out.weight?;");
  CHECK(ties("BioGptForCausalLM", "", {"biogpt.embed_tokens.weight"}) ==
        "biogpt.embed_tokens.weight output_projection.weight?;");
  CHECK(ties("LlavaForConditionalGeneration", R"("text_config": {"tie_word_embeddings": true})",
             {"language_model.model.embed_tokens.weight"}) ==
        "language_model.model.embed_tokens.weight language_model.lm_head.weight?;");
}

TEST_CASE("model classes: untying releases all that the flag held, and leaves a flag that does more") {
  config::Config bart = config_of("BartForConditionalGeneration");
  const models::Model model{bart.root(), {"model.shared.weight"}};
  REQUIRE(model.ties().size() == 1);
  CHECK(model.untie(model.ties()[0], bart).at(0).size() == 4);
  CHECK(*bart.find({"tie_word_embeddings"}) == Value::boolean(false));

  config::Config bert = config_of("BertForMaskedLM");
  const models::Model masked{bert.root(), {"bert.embeddings.word_embeddings.weight", "cls.predictions.bias"}};
  CHECK(masked.untie(masked.ties().at(0), bert).size() == 2);

  for (const char* name : {"T5ForConditionalGeneration", "SwitchTransformersForConditionalGeneration"}) {
    config::Config config = config_of(name, R"("tie_word_embeddings": true)");
    const models::Model scaled{config.root(), {"shared.weight"}};
    CHECK(scaled.untie(scaled.ties().at(0), config) == scaled.ties());
    CHECK_FALSE(config.is_changed());
  }
}

TEST_CASE("model classes: each part of a pair is of the class that its own config names") {
  const auto config =
      config_of("VisionEncoderDecoderModel", R"("encoder": {"model_type": "vit"}, "decoder": {"model_type": "gpt2"})");
  const models::Model model{config.root(), {"decoder.transformer.wte.weight"}};
  CHECK(model.is_conv1d("decoder.transformer.h.3.crossattention.q_attn.weight") == true);
  CHECK(model.is_conv1d("decoder.lm_head.weight") == false);
  CHECK(model.is_conv1d("encoder.encoder.layer.0.attention.attention.query.weight") == false);
  CHECK(model.head() == models::Slot{"decoder.lm_head.weight", {}});
  CHECK(text_of(model.ties()) == "decoder.transformer.wte.weight decoder.lm_head.weight?;");

  const auto other = config_of("VisionEncoderDecoderModel", R"("decoder": {"model_type": "novel"})");
  CHECK_FALSE(models::Model{other.root(), {}}.is_conv1d("decoder.h.0.c_attn.weight").has_value());
}

TEST_CASE("model classes: stored names become those of the loaded model") {
  const auto loaded = [](std::string_view name, std::string_view stored) {
    return models::Model{config_of(name).root(), {}}.loaded_name(stored);
  };
  CHECK(loaded("BertModel", "bert.embeddings.LayerNorm.gamma") == "embeddings.LayerNorm.weight");
  CHECK(loaded("BertForMaskedLM", "embeddings.LayerNorm.beta") == "bert.embeddings.LayerNorm.bias");
  CHECK(loaded("MixtralForCausalLM", "model.layers.1.block_sparse_moe.experts.7.w3.weight") ==
        "model.layers.1.mlp.experts.gate_up_proj");
  CHECK(loaded("Qwen2VLForConditionalGeneration", "model.norm.weight") == "model.language_model.norm.weight");
  CHECK(loaded("Qwen2VLForConditionalGeneration", "model.visual.merger.ln_q.bias") == "model.visual.merger.ln_q.bias");
}

TEST_CASE("model classes: an unknown model gets no head that it does not store") {
  const auto config = config_of("NovelForCausalLM", R"("model_type": "novel", "tie_word_embeddings": true)");
  const models::Model bare{config.root(), {"body.wte.weight"}};
  CHECK_FALSE(bare.is_known());
  CHECK(bare.embedding() == models::Slot{"body.wte.weight", 0});
  CHECK_FALSE(bare.head().has_value());
  CHECK(text_of(models::Model{config.root(), {"lm_head.weight", "body.wte.weight"}}.ties()) ==
        "body.wte.weight lm_head.weight;");
}

}  // namespace
}  // namespace ferry::test
