#include "lora/base.hpp"

#include <map>
#include <set>

#include "config/config.hpp"

namespace ferry::lora {
namespace {

constexpr std::string_view embedding_names = "embed_tokens wte word_embeddings tok_embeddings embed_in shared";
constexpr std::string_view head_names = "lm_head embed_out";

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('.') + 1); }
std::string_view first_part(std::string_view path) { return path.substr(0, path.find('.')); }

/// Empty unless two parts are left, since one alone says too little.
std::string_view inner_path(std::string_view path) {
  const std::size_t dot = path.find('.');
  return dot == path.rfind('.') ? std::string_view{} : path.substr(dot + 1);
}

bool predicts_tokens(const Value& class_name) {
  const std::string& name = class_name.text;
  return name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel") || name.ends_with("ForConditionalGeneration");
}

bool may_be_part(const Target& target, Component named) {
  using enum Component;
  if (target.component == any) return true;
  if (target.component == transformer) return named != denoiser_2 && named != vae;
  if (named != transformer || target.component == denoiser_2) return false;
  return target.component == denoiser || target.path.find("transformer.") != std::string::npos;
}

/// Those of the component that the adapter names, or else those that either side leaves open.
std::vector<const Target*> of_component(std::vector<const Target*> targets, Component component) {
  if (component == Component::any) return targets;
  const bool is_there =
      std::any_of(targets.begin(), targets.end(), [&](const Target* one) { return one->component == component; });
  std::erase_if(targets, [&](const Target* one) {
    return is_there ? one->component != component : !may_be_part(*one, component);
  });
  return targets;
}

}  // namespace

Base::Base(const CheckpointView& checkpoint, const Session& session) : checkpoint_(checkpoint) {
  bool may_be_tied = true;
  if (const auto config = config::Config::of(checkpoint, "config.json", session)) {
    const Value* flag = config->find({"tie_word_embeddings"});
    if (flag == nullptr) flag = config->find({"text_config", "tie_word_embeddings"});
    may_be_tied = flag == nullptr || flag->bits != 0;
    declares_tie_ = flag != nullptr && may_be_tied;
    if (const Value* classes = config->find({"architectures"}); classes != nullptr && !classes->items.empty())
      needs_head_ = std::any_of(classes->items.begin(), classes->items.end(), predicts_tokens);
    const Value* family = config->find({"model_type"});
    is_fan_in_fan_out_ = family != nullptr && is_one_of(family->text, "gpt2 openai-gpt imagegpt");
  }
  for (std::size_t index = 0; index < checkpoint.size(); ++index) add_tensor(index);
  find_token_modules(may_be_tied);
  Component of_folder = unwrap(concat(checkpoint.folder_name(), '.')).component;
  if (of_folder == Component::transformer) of_folder = Component::denoiser;
  for (auto& [path, target] : targets_) add_to_indices(target, of_folder);
}

void Base::add_tensor(std::size_t index) {
  const std::string_view name = checkpoint_.tensor(index).name;
  const std::string_view last = last_part(name);
  const bool is_in_module = last != name && is_one_of(last, "weight bias in_proj_weight in_proj_bias");
  const std::string path{is_in_module ? name.substr(0, name.size() - last.size() - 1) : name};
  Target& target = targets_.try_emplace(path, Target{path}).first->second;
  std::optional<std::size_t>& slot = is_in_module && last.ends_with("bias") ? target.bias : target.weight;
  if (!slot || is_one_of(last, "weight bias")) slot = index;
  // PEFT saves an attention module's own tensors by their full names.
  if (is_in_module && last.starts_with("in_proj"))
    targets_.try_emplace(std::string{name}, Target{std::string{name}, index});
}

void Base::find_token_modules(bool may_be_tied) {
  std::map<std::size_t, const Target*> embeddings;
  std::vector<const Target*> heads;
  for (const auto& [path, target] : targets_) {
    if (!target.weight || checkpoint_.tensor(*target.weight).shape.size() != 2) continue;
    if (is_one_of(last_part(path), head_names)) heads.push_back(&target);
    if (!is_one_of(last_part(path), embedding_names)) continue;
    // Tied names count as one, and the first stands for them.
    const Target*& first = embeddings[checkpoint_.tensor(*target.weight).tied_to.value_or(*target.weight)];
    if (first == nullptr || target.weight < first->weight) first = &target;
  }
  if (heads.size() == 1) head_ = heads.front();
  if (embeddings.size() != 1) return;
  embedding_ = embeddings.begin()->second;
  if (!heads.empty() || !may_be_tied) return;
  // The head lies beside the "model" that holds the embedding, or else at the top.
  constexpr std::string_view inside = "model.embed_tokens";
  const std::string& path = embedding_->path;
  const bool is_nested = path.ends_with(concat('.', inside));
  const std::string head = (is_nested ? path.substr(0, path.size() - inside.size()) : "") + "lm_head";
  Target& implied = targets_.try_emplace(head, Target{head}).first->second;
  if (implied.weight) return;
  implied.weight = embedding_->weight;
  implied.is_implied = true;
  head_ = &implied;
}

void Base::add_to_indices(Target& target, Component of_folder) {
  const Unwrapped unwrapped = unwrap(target.path);
  target.component = is_open(unwrapped.component) && of_folder != Component::any ? of_folder : unwrapped.component;
  const std::string_view own = unwrapped.stages.back();
  by_own_path_[std::string{own}].push_back(&target);
  for (const std::string_view stage : unwrapped.stages) by_flat_path_[flattened(stage)].push_back(&target);
  if (const std::string_view inner = inner_path(own); !inner.empty())
    by_inner_path_[std::string{inner}].push_back(&target);
  first_parts_.insert(first_part(own));
}

const Target* Base::find(std::string_view path) const {
  if (const auto exact = targets_.find(std::string{path}); exact != targets_.end()) return &exact->second;
  const Unwrapped unwrapped = unwrap(path);
  const std::string_view own = unwrapped.stages.back();
  const auto look_up = [&](const Index& index, std::string_view key) {
    const auto found = index.find(std::string{key});
    return found == index.end() ? std::vector<const Target*>{} : of_component(found->second, unwrapped.component);
  };
  std::vector<const Target*> found =
      unwrapped.is_flat ? look_up(by_flat_path_, flattened(own)) : look_up(by_own_path_, own);
  // A model with a head keeps its body under a name of its own, such as "bert", which either side may lack.
  if (found.empty() && !unwrapped.is_flat && !first_parts_.contains(first_part(own))) {
    found = look_up(by_inner_path_, own);
    if (found.empty()) found = look_up(by_own_path_, inner_path(own));
  }
  if (found.size() <= 1) return found.empty() ? nullptr : found.front();
  std::set<std::string_view> paths;
  for (const Target* target : found) paths.insert(target->path);
  throw Error(Errc::invalid_argument,
              concat("the module ", quote(path), " is ambiguous: it matches ", quote_some(paths)),
              "keep only the right one with --include or --root");
}

std::string Base::weight_name(const Target& target) const {
  return target.weight && !target.is_implied ? std::string{checkpoint_.tensor(*target.weight).name}
                                             : target.path + ".weight";
}

}  // namespace ferry::lora
