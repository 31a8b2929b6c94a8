#include "mixes.hpp"

#include "ggml/tensor_types.hpp"
#include "models/ggml_mixes.hpp"

namespace ferry::quantise {
namespace {

using models::GgufRole;

constexpr Dtype q4_0 = ggml::type_named("Q4_0");
constexpr Dtype q4_1 = ggml::type_named("Q4_1");
constexpr Dtype q5_0 = ggml::type_named("Q5_0");
constexpr Dtype q5_1 = ggml::type_named("Q5_1");
constexpr Dtype q8_0 = ggml::type_named("Q8_0");
constexpr Dtype q4_k = ggml::type_named("Q4_K");
constexpr Dtype q5_k = ggml::type_named("Q5_K");
constexpr Dtype q6_k = ggml::type_named("Q6_K");

constexpr Mix q4_k_s{"Q4_K_S", 14, q4_k};
constexpr Mix q4_k_m{"Q4_K_M", 15, q4_k};
constexpr Mix q5_k_m{"Q5_K_M", 17, q5_k};
constexpr std::array known_mixes{Mix{"Q8_0", 7, q8_0}, Mix{"Q6_K", 18, q6_k}, q5_k_m, Mix{"Q5_K_S", 16, q5_k},
                                 Mix{"Q5_1", 9, q5_1}, Mix{"Q5_0", 8, q5_0},  q4_k_m, q4_k_s,
                                 Mix{"Q4_1", 3, q4_1}, Mix{"Q4_0", 2, q4_0}};

/// The first and the last eighth of the layers, and every third between them.
bool is_favoured(std::uint64_t layer, std::uint64_t count) {
  return layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2;
}

/// It is shown the tensors in llama.cpp's order, since some rules count them.
class Chooser {
 public:
  Chooser(const Mix& mix, const CheckpointView& model, bool has_importance)
      : mix_(mix), facts_(models::gguf_facts(model.metadata())), has_importance_(has_importance) {
    for (std::size_t index = 0; index < model.size(); ++index) {
      const GgufRole role = models::gguf_role_of(model.tensor(index).name);
      has_head_ |= role == GgufRole::head;
      value_count_ += role == GgufRole::attention_value ? 1 : 0;
    }
  }

  Dtype choose(std::string_view name) {
    switch (models::gguf_role_of(name)) {
      case GgufRole::head: return for_head();
      case GgufRole::embedding: return has_head_ ? mix_.usual_type : for_head();
      case GgufRole::attention_value: return for_value(values_seen_++);
      case GgufRole::attention_key: return has_eight_experts() ? q8_0 : mix_.usual_type;
      case GgufRole::attention_output:
        return has_eight_experts() && !facts_.is_falcon && mix_.usual_type == q4_k ? q5_k : mix_.usual_type;
      case GgufRole::down_projection:
        // A layer with experts may have several.
        return for_down(facts_.expert_count > 1 ? models::gguf_layer_of(name).value_or(0) : downs_seen_++);
      case GgufRole::other: break;
    }
    return mix_.usual_type;
  }

 private:
  bool is(const Mix& mix) const { return mix_.file_type == mix.file_type; }
  bool is_medium() const { return is(q4_k_m) || is(q5_k_m); }
  /// Attention is then so small a part of the model that finer types cost little.
  bool has_eight_experts() const { return facts_.expert_count == 8; }

  Dtype for_head() const { return facts_.is_falcon || mix_.usual_type == q8_0 ? q8_0 : q6_k; }

  Dtype for_value(std::uint64_t position) const {
    if (has_eight_experts()) return q8_0;
    if (is_medium() && is_favoured(position, value_count_)) return q6_k;
    if (is(q4_k_s) && position < 4) return q5_k;
    return facts_.is_70b && mix_.usual_type == q4_k ? q5_k : mix_.usual_type;
  }

  Dtype for_down(std::uint64_t layer) const {
    const std::uint64_t count = facts_.layer_count;
    if (is(q4_k_m) && facts_.is_falcon) return layer < count / 16 ? q6_k : is_favoured(layer, count) ? q5_k : q4_k;
    if (is_medium() && is_favoured(layer, count)) return q6_k;
    if (layer >= count / 8) return mix_.usual_type;
    if (is(q4_k_s) && !facts_.is_falcon) return q5_k;
    if (has_importance_ && mix_.usual_type == q4_0) return q4_1;
    return has_importance_ && mix_.usual_type == q5_0 ? q5_1 : mix_.usual_type;
  }

  const Mix& mix_;
  models::GgufFacts facts_;
  bool has_importance_;
  bool has_head_ = false;
  std::uint64_t value_count_ = 0;
  std::uint64_t values_seen_ = 0;
  std::uint64_t downs_seen_ = 0;
};

}  // namespace

std::span<const Mix> mixes() { return known_mixes; }

bool can_quantise(const TensorInfo& tensor) {
  const bool holds_reals = is_castable(tensor.dtype) || tensor.dtype.block_elements > 1;
  return holds_reals && tensor.byte_size > 0 && models::gguf_can_quantise(tensor.name, tensor.shape);
}

std::vector<std::optional<Dtype>> types_in_mix(const Mix& mix, const CheckpointView& model, bool has_importance) {
  std::vector<std::tuple<std::optional<std::uint64_t>, std::string_view, std::size_t>> by_layer_and_name;
  for (std::size_t index = 0; index < model.size(); ++index) {
    if (const TensorInfo tensor = model.tensor(index); can_quantise(tensor))
      by_layer_and_name.emplace_back(models::gguf_layer_of(tensor.name), tensor.name, index);
  }
  std::sort(by_layer_and_name.begin(), by_layer_and_name.end());
  Chooser chooser{mix, model, has_importance};
  std::vector<std::optional<Dtype>> types(model.size());
  for (const auto& [layer, name, index] : by_layer_and_name) types[index] = chooser.choose(name);
  return types;
}

Dtype fitted_to_rows(const Dtype& type, ShapeView shape) {
  if (ggml::has_whole_rows(type, shape)) return type;
  const Dtype smaller_blocks = type == q4_k ? q5_0 : type == q5_k ? q5_1 : q8_0;
  return ggml::has_whole_rows(smaller_blocks, shape) ? smaller_blocks : dtype::f16;
}

}  // namespace ferry::quantise
