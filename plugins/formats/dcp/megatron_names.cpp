#include "megatron_names.hpp"

#include "ferry/names.hpp"

namespace ferry::megatron {
namespace {

using pieces::Sharing;

/// The number that follows `mark` up to a dot or the end. It has 32 bits at most, so sums of them cannot overflow.
std::optional<StoredName::Number> number_after(std::string_view key, std::string_view mark) {
  const std::size_t found = key.find(mark);
  if (found == std::string_view::npos) return std::nullopt;
  const std::size_t start = found + mark.size();
  const std::size_t length = std::min(key.find('.', start), key.size()) - start;
  const auto value = parse_number<std::uint32_t>(key.substr(start, length));
  return value ? std::optional{StoredName::Number{*value, start, length}} : std::nullopt;
}

std::optional<StoredName::Number> expert_in(std::string_view key) {
  // Transformer Engine's grouped experts have their numbers at the end.
  for (const char* mark : {".local_experts.", ".experts.linear_fc1.weight", ".experts.linear_fc2.weight",
                           ".experts.linear_fc1.bias", ".experts.linear_fc2.bias"}) {
    if (const auto number = number_after(key, mark)) return number;
  }
  return std::nullopt;
}

/// A gated fc1 has twice as many rows as its fc2 has columns.
Sharing sharing_of_fc1(const StoredName& name, const pieces::RankFile& file) {
  const std::size_t module = name.whole.rfind("linear_fc1.");
  const std::string_view number = name.whole.substr(name.whole.find_last_not_of("0123456789") + 1);
  const ShapeView own = file.shape_of(name.whole);
  const ShapeView down = file.shape_of(concat(name.whole.substr(0, module), "linear_fc2.weight", number));
  if (own.empty() || down.size() != 2) return Sharing::unknown;
  if (own.front() == down.back()) return Sharing::rows;
  return own.front() / 2 == down.back() ? Sharing::gated_rows : Sharing::unknown;
}

}  // namespace

std::string StoredName::renumbered(std::uint64_t first_layer, std::uint64_t first_expert) const {
  std::string text{key};
  if (expert) text.replace(expert->start, expert->length, concat(first_expert + expert->value));
  if (layer) text.replace(layer->start, layer->length, concat(first_layer + layer->value));
  return text;
}

std::optional<StoredName> parse_name(std::string_view whole) {
  constexpr std::string_view root = "model";
  constexpr std::string_view layers = "decoder.layers.";
  const std::size_t dot = whole.find('.');
  // Extra state is the history of FP8's scaling, which differs from rank to rank.
  if (!whole.starts_with(root) || dot == std::string_view::npos ||
      whole.find("._extra_state") != std::string_view::npos)
    return std::nullopt;
  const std::string_view digits = whole.substr(root.size(), dot - root.size());
  const auto chunk = digits.empty() ? 0 : parse_number<std::uint64_t>(digits);
  if (!chunk) return std::nullopt;
  const std::string_view key = whole.substr(dot + 1);
  return StoredName{whole, key, *chunk, key.starts_with(layers) ? number_after(key, layers) : std::nullopt,
                    expert_in(key)};
}

Sharing sharing_of(const StoredName& name, const pieces::RankFile& file) {
  const std::string_view key = name.key.substr(0, name.key.find_last_not_of("0123456789") + 1);
  const auto is_any = [key](std::initializer_list<std::string_view> globs) {
    return std::any_of(globs.begin(), globs.end(), [key](std::string_view glob) { return matches_glob(key, glob); });
  };
  if (is_any({"*layernorm.weight", "*layernorm.bias", "*.layer_norm_weight", "*.layer_norm_bias", "*.router.*",
              "*.shared_experts.gate_weight", "embedding.position_embeddings.weight"}))
    return Sharing::copies;
  // Experts without numbers are all in one tensor, in an order that is the kernel's own.
  if (!name.expert && is_any({"*.mlp.experts.*"})) return Sharing::unknown;
  if (is_any({"*.linear_proj.bias", "*.linear_fc2.bias"})) return Sharing::copies;
  if (is_any({"*.linear_proj.weight", "*.linear_fc2.weight"})) return Sharing::columns;
  if (is_any({"*.linear_fc1.weight", "*.linear_fc1.bias"})) return sharing_of_fc1(name, file);
  return is_any({"embedding.word_embeddings.weight", "output_layer.weight", "*.linear_qkv.weight", "*.linear_qkv.bias"})
             ? Sharing::rows
             : Sharing::unknown;
}

}  // namespace ferry::megatron
