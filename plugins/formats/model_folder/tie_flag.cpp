#include "tie_flag.hpp"

#include <array>

#include "names.hpp"

namespace ferry::index {
namespace {

constexpr const char* flag = "tie_word_embeddings";
constexpr std::string_view head_modules = "lm_head embed_out";
constexpr std::string_view embedding_modules =
    "embed_tokens wte embed_in word_embeddings tok_embeddings embeddings shared";
// Each may be read in full.
constexpr std::size_t most_embeddings = 8;

/// The matrices whose name ends in one of these modules and ".weight".
Tensors matrices_of(const Tensors& tensors, std::string_view modules) {
  constexpr std::string_view suffix = ".weight";
  Tensors found;
  for (const HeldTensor& tensor : tensors) {
    const TensorInfo info = tensor.info();
    if (info.shape.size() != 2 || !info.name.ends_with(suffix)) continue;
    const std::string_view module = info.name.substr(0, info.name.size() - suffix.size());
    if (is_one_of(module.substr(module.rfind('.') + 1), modules)) found.push_back(tensor);
  }
  return found;
}

/// An encoder or a classifier has none, whatever the flag says.
bool needs_head(const config::Config& settings) {
  constexpr std::array globs{"*ForCausalLM", "*LMHeadModel", "*ForConditionalGeneration", "*ForMaskedLM"};
  const Value* classes = settings.find({"architectures"});
  return classes == nullptr || classes->items.empty() ||
         std::any_of(classes->items.begin(), classes->items.end(),
                     [&](const Value& name) { return matches_any(name.text, globs); });
}

/// Heads have many names, and a quantised one another shape: so anything by either sign, outside the numbered layers.
bool may_have_head(const Tensors& tensors, const Tensors& embeddings) {
  return std::any_of(tensors.begin(), tensors.end(), [&](const HeldTensor& tensor) {
    const TensorInfo info = tensor.info();
    if (info.name.find("head") != std::string_view::npos || info.name.find("embed_out") != std::string_view::npos)
      return true;
    const auto is_it = [&](const HeldTensor& embedding) { return embedding.info().name == info.name; };
    const auto has_its_rows = [&](const HeldTensor& embedding) { return embedding.info().shape[0] == info.shape[0]; };
    return info.shape.size() == 2 && info.name.find_first_of("0123456789") == std::string_view::npos &&
           std::none_of(embeddings.begin(), embeddings.end(), is_it) &&
           std::any_of(embeddings.begin(), embeddings.end(), has_its_rows);
  });
}

/// Values of different dtypes cannot be compared by their bytes.
bool differs_from_all(const HeldTensor& head, const Tensors& embeddings) {
  return std::all_of(embeddings.begin(), embeddings.end(), [&](const HeldTensor& embedding) {
    return embedding.info().dtype == head.info().dtype && !is_same(head, embedding);
  });
}

}  // namespace

std::optional<TieFault> find_tie_fault(const config::Config& settings, std::string_view config_path,
                                       const Tensors& tensors) {
  std::vector<config::Path> set_flags;
  bool has_flag = false;
  for (const config::Path& path : {config::Path{flag}, config::Path{"text_config", flag}}) {
    const Value* value = settings.find(path);
    if (value == nullptr || !value->is(Value::Kind::boolean)) continue;
    has_flag = true;
    if (value->bits != 0) set_flags.push_back(path);
  }
  const Tensors embeddings = has_flag ? matrices_of(tensors, embedding_modules) : Tensors{};
  if (embeddings.empty() || embeddings.size() > most_embeddings) return std::nullopt;

  if (set_flags.empty()) {
    if (!needs_head(settings) || may_have_head(tensors, embeddings)) return std::nullopt;
    return TieFault{concat(quote(config_path), " has ", flag,
                           " false, but the weights have no 'lm_head', so loaders would make a random one; add the "
                           "head, or set the flag if it is the embedding"),
                    {}};
  }
  const Tensors heads = matrices_of(tensors, head_modules);
  if (heads.size() != 1 || !differs_from_all(heads.front(), embeddings)) return std::nullopt;
  return TieFault{
      concat(quote(config_path), " has ", flag, " true, but ", quote(heads.front().info().name), " differs from ",
             quote(embeddings.front().info().name), ", and some loaders would overwrite one with the other"),
      set_flags};
}

}  // namespace ferry::index
