#include "names.hpp"

#include <array>

#include "ferry/names.hpp"

namespace ferry::index {
namespace {

constexpr std::string_view diffusion_stem = "diffusion_pytorch_model";
constexpr std::string_view adapter_stem = "adapter_model";
constexpr std::string_view shard_number = "-????\?-of-?????";

std::optional<Family> family_of(std::string_view stem) {
  if (is_one_of(stem, "model pytorch_model")) return Family::model;
  if (stem == diffusion_stem) return Family::diffusion;
  return stem == adapter_stem ? std::optional{Family::adapter} : std::nullopt;
}

bool remove_shard_number(std::string& name) {
  for (std::size_t at = name.find('-'); at != std::string::npos; at = name.find('-', at + 1)) {
    if (!matches_glob(std::string_view{name}.substr(at, shard_number.size()), shard_number)) continue;
    name.erase(at, shard_number.size());
    return true;
  }
  return false;
}

}  // namespace

// Versions of the libraries differ in where they put the variant, so the words may come in any order.
std::optional<WeightName> parse_weight_name(std::string_view path, const Session& session) {
  using Role = WeightName::Role;
  std::string file{file_of(path)};
  const Role role = remove_shard_number(file) ? Role::shard : is_index_name(file) ? Role::index : Role::single;
  const std::vector<std::string_view> words = split(file, '.');
  const auto family = words.empty() || file.starts_with('.') ? std::nullopt : family_of(words.front());
  if (!family) return std::nullopt;

  std::string variant;
  std::string suffix;
  for (const std::string_view word : std::span{words}.subspan(1)) {
    if (role == Role::index && is_one_of(word, "index json")) continue;
    if (session.find_format(concat("a.", word))) {
      suffix = concat('.', word);
    } else if (variant.empty()) {
      variant = word;
    } else {
      return std::nullopt;
    }
  }
  if (suffix.empty() || (role != Role::index && !file.ends_with(suffix))) return std::nullopt;
  const int preference = suffix == ".safetensors" && words.front() != "pytorch_model" ? 0
                         : suffix == ".bin" && words.front() != "model"               ? 1
                                                                                      : WeightName::unknown_to_loaders;
  return WeightName{std::string{path}, std::string{folder_of(path)}, *family, variant, suffix, role, preference};
}

std::string weight_file_name(Family family, std::string_view variant, std::string_view usual_name) {
  const std::string_view suffix = suffix_of(usual_name);
  const std::string_view stem = family == Family::diffusion ? diffusion_stem
                                : family == Family::adapter ? adapter_stem
                                                            : usual_name.substr(0, usual_name.size() - suffix.size());
  return concat(stem, variant.empty() ? "" : ".", variant, suffix);
}

std::string index_name_for(std::string_view single_name, const Session& session) {
  const auto name = parse_weight_name(single_name, session);
  if (!name || name->variant.empty() || name->preference == WeightName::unknown_to_loaders)
    return concat(single_name, index_suffix);
  const std::string_view file = file_of(single_name);
  return concat(name->folder, file.substr(0, file.find('.')), name->suffix, ".index.", name->variant, ".json");
}

bool is_index_name(std::string_view path) { return models::is_index_file(file_of(path)); }

bool is_trainer_state(std::string_view name) {
  constexpr std::array globs{"optimizer*.pt",
                             "optimizer*.bin",
                             "optimizer*.safetensors",
                             "optim_*.pt",
                             "*_optim_states.pt",
                             "scheduler*.pt",
                             "scheduler*.bin",
                             "sampler*.bin",
                             "scaler.pt",
                             "extra_state_*.pt",
                             "rng_state*",
                             "random_states*",
                             "training_args.bin",
                             "trainer_state.json",
                             "events.out.tfevents*",
                             "latest",
                             "zero_to_*.py",
                             "*.pdopt",
                             "latest_checkpointed_iteration.txt",
                             "checkpoint-*/",
                             "checkpoints/",
                             "global_step*/",
                             "optimizer*/",
                             "runs/",
                             "wandb/"};
  return matches_any(name, globs);
}

}  // namespace ferry::index
