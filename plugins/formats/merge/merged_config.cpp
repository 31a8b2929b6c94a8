#include "ferry/tree.hpp"
#include "gguf_vocab/vocabulary.hpp"
#include "layer_kinds.hpp"
#include "model_files.hpp"
#include "models/files.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view generation_file = "generation_config.json";

/// Every place of a key such as "eos_token_id".
void find_token_keys(const Value& object, config::Path& path, std::vector<config::Path>& found) {
  for (std::size_t at = 0; at < object.entry_count(); ++at) {
    path.push_back(object.key_at(at).text);
    if (object.value_at(at).is(Value::Kind::dict)) find_token_keys(object.value_at(at), path, found);
    if (path.back().ends_with("_token_id") || path.back().ends_with("_token_index") ||
        path.back().ends_with("suppress_tokens"))
      found.push_back(path);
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

/// Ids past the last row give way to those of the model that has no more rows. All do, if it gives the tokenizer.
void cut_token_ids(const Cut& cut, const std::optional<config::Config>& of_model, config::Config& config) {
  const auto is_lost = [&cut](const Value& id) {
    return id.is(Value::Kind::integer) && id.as_integer() >= 0 && id.bits >= cut.rows;
  };
  const auto kept = [&is_lost](Value ids) {
    const bool are_all_lost = std::erase_if(ids.items, is_lost) > 0 && ids.items.empty();
    return are_all_lost || is_lost(ids) ? Value{} : ids;
  };
  config::Path start;
  std::vector<config::Path> paths;
  find_token_keys(config.root(), start, paths);
  for (const config::Path& path : paths) {
    const Value old = *config.find(path);
    const Value* other = of_model ? of_model->find(path) : nullptr;
    Value ids = kept(old);
    if (other != nullptr && (cut.gives_tokenizer || (ids != old && ids.is(Value::Kind::null)))) ids = kept(*other);
    if (ids != old) config.set(path, ids);
  }
}

void follow_vocabulary_size(const InputModel& lead, std::uint64_t count, config::Config& config) {
  std::vector<config::Path> paths = config.paths_to("vocab_size");
  for (config::Path& path : config.paths_to("vocab_size_per_layer_input")) paths.push_back(std::move(path));
  for (const config::Path& path : paths) {
    if (config.find(path)->bits == lead.embedding_rows()) config.set(path, Value::integer(std::int64_t(count)));
  }
}

void follow_dtype(const Dtype& type, config::Config& config) {
  const Value name = Value::string(concat(type == dtype::bf16 ? "bfloat" : "float", 8 * type.block_bytes));
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.find({key}) != nullptr) config.set({key}, name);
  }
}

/// Without a sliding window Mistral is Llama, and a Llama in Mistral's layout cannot say which it was.
bool is_plain_llama(const InputModel& model) {
  const Value& root = model.config()->root();
  const std::string& type = vocab::member(root, "model_type").text;
  const Value* window = root.find("sliding_window");
  return type == "llama" || (type == "mistral" && window != nullptr && window->is(Value::Kind::null));
}

void write_params(const Outline& outline, const InputModel& lead, const ModelFiles& files, const TokenChanges& tokens,
                  Catalog& catalog) {
  if (outline.restackings.empty() && (!tokens.rows || tokens.rows == lead.embedding_rows())) return;
  auto params = config::Config::of(files.holder, models::params_file, catalog);
  if (!params || params->find({"n_layers"}) == nullptr) return;
  for (const Restacking& restacking : outline.restackings) follow_layers_in_params(restacking, *params);
  if (tokens.rows) follow_vocabulary_size(lead, *tokens.rows, *params);
  catalog.set_companion(models::params_file, params->bytes());
}

/// A folder's writer holds tensors against the weights that their config came with, whose layers had another order.
void forget_old_weights(const ModelFiles& files, Catalog& catalog) {
  for (const std::string& name : files.holder.companions()) {
    const bool is_of_model =
        name.starts_with("model.") || name.starts_with("model-") || name.starts_with("pytorch_model");
    if (is_of_model && (name.ends_with(".safetensors") || name.ends_with(".bin") || models::is_index_file(name)))
      catalog.remove_companion(name);
  }
}

/// `file` is the name of `config`.
void follow_tokens(const TokenChanges& tokens, const InputModels& inputs, std::string_view file, config::Config& config,
                   const Session& session) {
  const InputModel& source = inputs[tokens.vocabulary != nullptr ? tokens.vocabulary->source() : tokens.cut->model];
  const auto own = config::Config::of(source.checkpoint(), file, session);
  if (tokens.vocabulary != nullptr) return follow_token_ids(*tokens.vocabulary, own ? own : source.config(), config);
  cut_token_ids(*tokens.cut, own ? own : source.config(), config);
}

/// Wherever the config has it, which changed with transformers 5.
std::vector<double> rope_bases_of(const std::optional<config::Config>& config) {
  std::set<double> bases;
  for (const config::Path& path : config ? config->paths_to("rope_theta") : std::vector<config::Path>{}) {
    const Value& base = *config->find(path);
    if (base.is(Value::Kind::real)) bases.insert(base.as_real());
    if (base.is(Value::Kind::integer)) bases.insert(double(base.as_integer()));
  }
  return {bases.begin(), bases.end()};
}

/// Long-context fine-tunes are merged with their bases on purpose, and no base is right for both.
void warn_of_other_rope(const InputModels& inputs, const ModelFiles& files, const Session& session) {
  const std::vector<double> kept = rope_bases_of(config::Config::of(files.holder, models::config_file, session));
  for (const InputModel& input : inputs) {
    const std::vector<double> own = rope_bases_of(input.config());
    if (own.empty() || kept.empty() || own == kept) continue;
    session.warn(concat(quote(input.label()), " was trained with another rope_theta than ", files.owner,
                        ", whose config the merge has; --config rope_theta=X sets another"));
  }
}

}  // namespace

void compare_configs(const InputModels& inputs, const ModelFiles& files, Mismatches& mismatches,
                     const Session& session) {
  const InputModel& lead = inputs.front();
  if (!lead.config() || session.flag_option("mix-architectures", false)) return;
  warn_of_other_rope(inputs, files, session);
  for (const InputModel& input : inputs) {
    for (const char* key : {"model_type", "num_attention_heads", "n_head"}) {
      for (const config::Path& path : lead.config()->paths_to(key)) {
        const Value* own = input.config() ? input.config()->find(path) : nullptr;
        if (own == nullptr || *own == *lead.config()->find(path)) continue;
        if (path == config::Path{"model_type"} && is_plain_llama(lead) && is_plain_llama(input)) continue;
        mismatches.add(
            concat(quote(input.label()), " has another architecture than ", quote(lead.label()), ':'),
            concat(key, ' ', printable(key_text(*own)), " for ", printable(key_text(*lead.config()->find(path)))),
            "to merge other architectures all the same, pass --allow-crimes");
      }
    }
  }
}

void write_config(const Outline& outline, const InputModels& inputs, const ModelFiles& files,
                  const TokenChanges& tokens, const Recipe& recipe, Catalog& catalog) {
  const InputModel& lead = inputs.front();
  const bool may_move_ids = tokens.vocabulary != nullptr || tokens.cut;
  write_params(outline, lead, files, tokens, catalog);
  if (auto generation = may_move_ids ? config::Config::of(files.holder, generation_file, catalog) : std::nullopt) {
    follow_tokens(tokens, inputs, generation_file, *generation, catalog);
    catalog.set_companion(generation_file, generation->bytes());
  }
  std::optional<config::Config> given = config::Config::of(files.holder, models::config_file, catalog);
  if (!given) return;
  config::Config& config = *given;
  for (const Restacking& restacking : outline.restackings) follow_layers(restacking, inputs, config);
  if (!outline.restackings.empty()) forget_old_weights(files, catalog);
  for (const models::Tie& tie : outline.broken_ties) {
    lead.facts().untie(tie, config);
    catalog.note(concat("some model has ", quote(tie.back().name), " apart from ", quote(tie.front().name),
                        ", so the merge has too"));
  }
  if (tokens.rows) follow_vocabulary_size(lead, *tokens.rows, config);
  if (recipe.dtype) follow_dtype(*recipe.dtype, config);
  if (may_move_ids) follow_tokens(tokens, inputs, models::config_file, config, catalog);
  if (config.is_changed()) catalog.set_companion(models::config_file, config.bytes());
}

void write_metadata(const Recipe& recipe, const InputModels& inputs, Catalog& catalog) {
  // Titles, authors and hashes describe one file. These say how to run the model.
  constexpr std::array keys{"modelspec.sai_model_spec",  "modelspec.architecture", "modelspec.implementation",
                            "modelspec.prediction_type", "modelspec.resolution",   "modelspec.timestep_range",
                            "modelspec.encoder_layer",   "ss_base_model_version",  "ss_v2",
                            "ss_v_parameterization"};
  const bool has_base = recipe.modules.front().slices.front().base == 0U || recipe.method_name == add_difference;
  std::vector<Value> all;
  for (const InputModel& input : inputs) all.push_back(input.checkpoint().metadata());
  for (const char* key : keys) {
    const Value* value = all.front().find(key);
    const auto agrees = [&](const Value& other) { return other.find(key) == nullptr || *other.find(key) == *value; };
    if (value != nullptr && (has_base || std::all_of(all.begin(), all.end(), agrees)))
      catalog.set_metadata(key, *value);
  }
}

}  // namespace ferry::merge
