#include "ferry/tree.hpp"
#include "model_files.hpp"
#include "models/files.hpp"
#include "models/layers.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view generation_file = "generation_config.json";

bool is_path_of_tower(const config::Path& path) { return path.size() > 1 && models::is_of_tower(path.front() + '.'); }

/// Where the config gives the length of a list of layers.
config::Path layer_count_path(const config::Config& config, const Restacking& restacking, std::uint64_t old_count) {
  std::vector<config::Path> found;
  for (const std::string_view key : models::layer_count_keys) {
    for (const config::Path& path : config.paths_to(key)) {
      if (is_path_of_tower(path) == restacking.is_of_tower) found.push_back(path);
    }
  }
  for (const config::Path& path : config.paths_to("depth")) {
    if (restacking.is_of_tower && is_path_of_tower(path)) found.push_back(path);
  }
  if (found.size() > 1)
    std::erase_if(found, [&](const config::Path& path) { return config.find(path)->bits != old_count; });
  if (found.size() == 1) return found.front();
  throw Error(Errc::unsupported,
              concat("it is not known which key of the config counts the layers of ", quote(restacking.list)),
              "merge whole models, with 'models'");
}

/// Some configs list the numbers of the layers that are of one kind, or give a period. Both describe the old order.
void require_no_other_layer_keys(const Value& holder, const Restacking& restacking) {
  const auto keeps_place = [&restacking](std::size_t layer) { return restacking.origins[layer].second == layer; };
  std::size_t layer = 0;
  while (layer < restacking.origins.size() && keeps_place(layer)) ++layer;
  if (layer == restacking.origins.size() || holder.find("layer_types") != nullptr) return;
  for (const char* key :
       {"sliding_window_pattern", "full_attention_interval", "attn_layer_period", "cross_attention_layers",
        "attention_types", "hybrid_override_pattern", "attn_layer_indices"}) {
    if (const Value* value = holder.find(key); value == nullptr || value->is(Value::Kind::null)) continue;
    throw Error(
        Errc::unsupported,
        concat("the config's ", quote(key), " says which layers are of which kind, and cannot follow the slices"),
        "save the config with a newer transformers, which lists them as 'layer_types'");
  }
}

void follow_layers(const Restacking& restacking, const InputModels& inputs, config::Config& config) {
  const std::uint64_t old_count = inputs.front().lists().at(restacking.list);
  config::Path path = layer_count_path(config, restacking, old_count);
  const std::uint64_t stated = config.find(path)->bits;
  const config::Path count_path = path;
  path.pop_back();
  const Value holder = *config.find(path);
  require_no_other_layer_keys(holder, restacking);
  for (std::size_t at = 0; at < holder.entry_count(); ++at) {
    const Value& old = holder.value_at(at);
    if (!models::has_item_for_each_layer(holder.key_at(at).text) || !old.is(Value::Kind::list) ||
        old.items.size() != stated)
      continue;
    path.push_back(holder.key_at(at).text);
    Value list = Value::list();
    for (const auto& [model, layer] : restacking.origins) {
      const Value* own = inputs[model].config() ? inputs[model].config()->find(path) : nullptr;
      const Value& items = own != nullptr && layer < own->items.size() ? *own : old;
      list.items.push_back(items.items[std::min<std::size_t>(layer, items.items.size() - 1)]);
    }
    config.set(path, list);
    path.pop_back();
  }
  config.set(count_path, Value::integer(std::int64_t(restacking.origins.size())));
}

/// Every place of a key such as "eos_token_id".
void find_token_keys(const Value& object, config::Path& path, std::vector<config::Path>& found) {
  for (std::size_t at = 0; at < object.entry_count(); ++at) {
    path.push_back(object.key_at(at).text);
    if (object.value_at(at).is(Value::Kind::dict)) find_token_keys(object.value_at(at), path, found);
    if (path.back().ends_with("_token_id") || path.back().ends_with("_token_index")) found.push_back(path);
    path.pop_back();
  }
}

/// A tokenizer of another model brings that model's special tokens, where its file of the same name gives them.
void follow_token_ids(const Vocabulary& vocabulary, const std::optional<config::Config>& of_source,
                      config::Config& config) {
  if (vocabulary.source() == 0) return;
  config::Path start;
  std::vector<config::Path> paths;
  find_token_keys(config.root(), start, paths);
  for (const config::Path& path : paths) {
    if (const Value* own = of_source ? of_source->find(path) : nullptr) {
      config.set(path, *own);
      continue;
    }
    const auto moved = [&vocabulary](const Value& id) {
      const auto now = id.is(Value::Kind::integer) ? vocabulary.id_for(0, id.bits) : std::nullopt;
      return now ? Value::integer(std::int64_t(*now)) : Value{};
    };
    Value ids = *config.find(path);
    for (Value& id : ids.items) id = moved(id);
    std::erase(ids.items, Value{});
    config.set(path, ids.items.empty() ? moved(ids) : ids);
  }
}

void follow_vocabulary_size(const InputModel& lead, std::uint64_t count, config::Config& config) {
  const auto& embedding = lead.facts().embedding();
  const auto index = embedding ? lead.find(lead.key_of(embedding->name)) : std::nullopt;
  if (!index || lead.checkpoint().tensor(*index).shape.empty()) return;
  for (const config::Path& path : config.paths_to("vocab_size")) {
    if (config.find(path)->bits == lead.checkpoint().tensor(*index).shape[0])
      config.set(path, Value::integer(std::int64_t(count)));
  }
}

void follow_dtype(const Dtype& type, config::Config& config) {
  const Value name = Value::string(concat(type == dtype::bf16 ? "bfloat" : "float", 8 * type.block_bytes));
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.find({key}) != nullptr) config.set({key}, name);
  }
}

}  // namespace

void compare_configs(const InputModels& inputs, Mismatches& mismatches, const Session& session) {
  const InputModel& lead = inputs.front();
  if (!lead.config() || session.flag_option("mix-architectures", false)) return;
  for (const InputModel& input : inputs) {
    for (const char* key : {"model_type", "num_attention_heads", "n_head"}) {
      for (const config::Path& path : lead.config()->paths_to(key)) {
        const Value* own = input.config() ? input.config()->find(path) : nullptr;
        if (own == nullptr || *own == *lead.config()->find(path)) continue;
        mismatches.add(
            concat(quote(input.label()), " has another architecture than ", quote(lead.label()), ':'),
            concat(key, ' ', printable(key_text(*own)), " for ", printable(key_text(*lead.config()->find(path)))),
            "to merge other architectures all the same, pass --allow-crimes");
      }
    }
  }
}

void write_config(const Outline& outline, const InputModels& inputs, const Vocabulary* vocabulary,
                  std::optional<std::uint64_t> token_count, const Recipe& recipe, Catalog& catalog) {
  const InputModel& lead = inputs.front();
  if (!lead.config()) return;
  config::Config config = *lead.config();
  for (const Restacking& restacking : outline.restackings) follow_layers(restacking, inputs, config);
  for (const models::Tie& tie : outline.broken_ties) {
    lead.facts().untie(tie, config);
    catalog.note(concat("some model has ", quote(tie.back().name), " apart from ", quote(tie.front().name),
                        ", so the merge has too"));
  }
  if (token_count) follow_vocabulary_size(lead, *token_count, config);
  if (recipe.dtype) follow_dtype(*recipe.dtype, config);
  if (vocabulary != nullptr) {
    const InputModel& source = inputs[vocabulary->source()];
    follow_token_ids(*vocabulary, source.config(), config);
    if (auto generation = config::Config::of(lead.checkpoint(), generation_file, catalog)) {
      const auto of_source = config::Config::of(source.checkpoint(), generation_file, catalog);
      follow_token_ids(*vocabulary, of_source ? of_source : source.config(), *generation);
      catalog.set_companion(generation_file, generation->bytes());
    }
  }
  if (config.is_changed()) catalog.set_companion(models::config_file, config.bytes());
}

}  // namespace ferry::merge
