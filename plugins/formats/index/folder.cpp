#include "folder.hpp"

#include <functional>

namespace ferry::index {
namespace {

// In the order in which transformers, diffusers and PEFT look for them.
constexpr std::array usual_names{
    "model.safetensors",           "pytorch_model.bin",         "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"};

bool is_trainer_state(std::string_view name) {
  return is_one_of(name, "optimizer.pt optimizer.bin scheduler.pt scheduler.bin scaler.pt training_args.bin") ||
         name.starts_with("rng_state") || name.starts_with("random_states");
}

std::optional<std::string> find_usual(const std::function<bool(const std::string&)>& exists) {
  for (const std::string single : usual_names) {
    const std::string index = concat(single, index_suffix);
    if (exists(single) && exists(index)) {
      throw Error(Errc::invalid_argument,
                  concat("the folder holds both ", quote(single), " and ", quote(index), ", and one may be stale"),
                  "name the one that you mean");
    }
    if (exists(single)) return single;
    if (exists(index)) return index;
  }
  return std::nullopt;
}

/// A repository in a Hugging Face cache names its current snapshot in refs/main.
std::optional<std::string> find_in_cache(Catalog& catalog) {
  const Source reference = catalog.open_file("refs/main");
  const std::string commit = reference.read(0, std::min<std::uint64_t>(reference.size(), 128));
  const std::string snapshot = concat("snapshots/", commit.substr(0, commit.find_first_of(" \r\n")), '/');
  const auto name = find_usual([&](const std::string& candidate) {
    try {
      return bool(catalog.open_file(snapshot + candidate));
    } catch (const Error& error) {
      if (error.code() != Errc::not_found) throw;
      return false;
    }
  });
  return name ? std::optional{snapshot + *name} : std::nullopt;
}

/// "model-00001-of-00003.safetensors" is, unless it is the only one.
bool is_one_shard_of_many(std::string_view name) {
  const std::size_t of = name.rfind("-of-");
  if (of == std::string_view::npos) return false;
  std::uint64_t count = 0;
  std::from_chars(name.data() + of + 4, name.data() + name.size(), count);
  return count > 1;
}

}  // namespace

std::string find_entry_point(const Input& folder, Catalog& catalog) {
  if (auto usual = find_usual([&](const std::string& name) { return folder.has_entry(name); })) return *usual;
  if (auto cached = folder.has_entry("refs/main") ? find_in_cache(catalog) : std::nullopt) return *cached;

  std::vector<std::string_view> indexes;
  std::vector<std::string_view> weights;
  std::vector<std::string_view> deeper;
  for (const std::string_view name : folder.entries) {
    if (name.starts_with('.') || is_trainer_state(name) || name.find('.') == std::string_view::npos ||
        !catalog.find_format(name))
      continue;
    (name.find('/') != std::string_view::npos ? deeper : is_index_name(name) ? indexes : weights).push_back(name);
  }
  const auto& found = indexes.empty() ? weights : indexes;
  if (found.empty()) {
    throw Error(Errc::unknown_format,
                "no checkpoint was found in the folder, which holds " + quote_some(folder.entries, 6),
                deeper.empty() ? "name the checkpoint's file or index"
                               : "name one in a subfolder, such as " + quote(deeper.front()));
  }
  if (indexes.empty() && is_one_shard_of_many(found.front())) {
    throw Error(Errc::not_found,
                concat("the folder holds shards such as ", quote(found.front()), ", but their index is missing"),
                "fetch the *.index.json file into the same folder; for a split GGUF, name its first part");
  }
  if (found.size() > 1) {
    throw Error(Errc::invalid_argument, "the folder holds several checkpoints: " + quote_some(found, 6),
                "name the one that you mean");
  }
  return std::string{found.front()};
}

}  // namespace ferry::index
