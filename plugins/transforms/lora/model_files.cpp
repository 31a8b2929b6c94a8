#include "model_files.hpp"

#include "models/files.hpp"
#include "models/ggml.hpp"
#include "tokenizer.hpp"

namespace ferry::lora {
namespace {

Resizing size_at(std::size_t place, const Changes& changes, const Base& base) {
  const ShapeView old = base.tensor_at(place).shape;
  const std::uint64_t from = old.empty() ? 1 : old[0];
  const Change* change = change_at(changes, place);
  const Saved* saved = old.empty() || change == nullptr ? nullptr : change->replacement();
  return {from, saved == nullptr ? from : saved->tensor.info().shape[0], saved};
}

/// Returns false if the settings do not state the old size.
bool set_vocabulary(const Resizing& tokens, config::Config& settings) {
  bool is_set = false;
  for (const config::Path& path : settings.paths_to("vocab_size")) {
    // In Meta's params.json, -1 stands for the size of the tokenizer.
    const Value& stated = *settings.find(path);
    if (stated.bits != tokens.from && stated != Value::integer(-1)) continue;
    settings.set(path, Value::integer(std::int64_t(tokens.to)));
    is_set = true;
  }
  return is_set;
}

/// Returns false for bare weights, which have no settings to keep in step.
bool follow_vocabulary(const Resizing& tokens, const Base& base, std::optional<config::Config>& config,
                       Catalog& catalog) {
  const std::string change = concat("the vocabulary goes from ", tokens.from, " to ", tokens.to, " tokens");
  auto params = config ? std::nullopt : config::Config::of(base.checkpoint(), models::params_file, catalog);
  if (!config && !params) {
    catalog.warn(concat(change, "; set 'vocab_size' to ", tokens.to, " in the model's config yourself"));
    return false;
  }
  config::Config& settings = config ? *config : *params;
  const std::string_view file = config ? models::config_file : models::params_file;
  if (!set_vocabulary(tokens, settings)) {
    if (!settings.paths_to("vocab_size").empty()) {
      throw Error(Errc::invalid_argument, concat(change, ", but ", quote(file), " states another size"),
                  "check that it is this model's");
    }
    // The class's default stood for it, in the settings of the language model.
    settings.set(settings.find({"text_config"}) != nullptr ? config::Path{"text_config", "vocab_size"}
                                                           : config::Path{"vocab_size"},
                 Value::integer(std::int64_t(tokens.to)));
  }
  if (params) catalog.set_companion(file, params->bytes());
  catalog.note(concat(change, "; set 'vocab_size' to ", tokens.to, " in ", quote(file)));
  return true;
}

void check_resizings(const Changes& changes, const Base& base, const std::optional<Resizing>& vocabulary,
                     const Session& session) {
  for (const auto& [place, change] : changes) {
    if (!base.places()[place].source) continue;
    const Resizing size = size_at(place, changes, base);
    if (size.from == size.to) continue;
    const std::string text =
        concat("tensor ", quote(base.places()[place].name), " goes from ", size.from, " to ", size.to, " rows");
    if (models::missing_gguf_key(base.checkpoint().metadata()).empty()) {
      throw Error(Errc::unsupported, text + ", and the model's metadata cannot follow an adapter in GGUF's names",
                  "fold the adapter as PEFT saved it, with transformers' names and its tokenizer");
    }
    if ((vocabulary && size.from == vocabulary->from && size.to == vocabulary->to) ||
        (base.config() && size.saved->update->module.is_task_head))
      continue;
    session.warn(text + "; change the model's config to match");
  }
}

/// transformers applies an adapter that it finds in a model's folder, which would now be a second time.
void leave_out_adapter(const Base& base, Catalog& catalog) {
  const auto leave_out = [&](std::string_view name) {
    if (!base.checkpoint().companion(name)) return;
    catalog.remove_companion(name);
    catalog.note(concat("left out the base folder's ", quote(name)));
  };
  leave_out(models::adapter_config_file);
  for (const std::string_view name : models::adapter_weight_files) leave_out(name);
}

/// Each name of a tie that no longer holds has to be stored.
void untie(const models::Tie& tie, const Base& base, Names& names, std::optional<config::Config>& config,
           const Session& session) {
  std::vector<std::string_view> tied;
  for (const models::Slot& slot : tie) tied.push_back(slot.name);
  for (const models::Tie& released : config ? base.model().untie(tie, *config) : std::vector<models::Tie>{tie}) {
    for (const models::Slot& slot : released) names[base.place_of(slot)] = base.places()[base.place_of(slot)].name;
  }
  const std::string text =
      concat("the adapters change ", quote_some(tied), " apart, as in training, so each is stored");
  config ? session.note(text)
         : session.warn(concat(text, "; set ", quote(models::tie_flag), " to false in the model's config"));
}

}  // namespace

std::optional<Resizing> resized_vocabulary(const Changes& changes, const Base& base) {
  if (!base.embedding()) return std::nullopt;
  const Resizing tokens = size_at(*base.embedding(), changes, base);
  if (base.head() && (!base.is_head_guessed() || changes.contains(*base.head()))) {
    const Resizing logits = size_at(*base.head(), changes, base);
    if (logits.from == tokens.from && logits.to != tokens.to) {
      throw Error(Errc::invalid_argument,
                  concat("the adapters leave ", tokens.to, " tokens in ", quote(base.places()[*base.embedding()].name),
                         " but ", logits.to, " in ", quote(base.places()[*base.head()].name)),
                  "the training must save both: name the one that is missing in PEFT's modules_to_save");
    }
  }
  return tokens.from == tokens.to ? std::nullopt : std::optional{tokens};
}

Names update_model_files(const std::vector<Update>& updates, const Changes& changes,
                         const std::vector<models::Tie>& broken_ties, const Base& base, Catalog& catalog) {
  Names names;
  for (const Place& place : base.places()) {
    const bool is_stored = place.kind == Place::Kind::stored || place.kind == Place::Kind::added;
    names.push_back(is_stored ? std::optional{place.name} : std::nullopt);
  }
  leave_out_adapter(base, catalog);
  std::optional<config::Config> config = base.config();
  const std::optional<Resizing> vocabulary = resized_vocabulary(changes, base);
  check_resizings(changes, base, vocabulary, catalog);
  if (vocabulary && follow_vocabulary(*vocabulary, base, config, catalog)) {
    take_tokenizer(*vocabulary->saved->update->operand, catalog);
  } else if (base.embedding()) {
    const std::uint64_t rows = size_at(*base.embedding(), changes, base).to;
    if (const Operand* adapter = adapter_with_new_tokens(updates, rows, base, catalog))
      take_tokenizer(*adapter, catalog);
  }
  for (const models::Tie& tie : broken_ties) untie(tie, base, names, config, catalog);
  const bool has_task_head = adopt_task_head(changes, base, names, config, catalog);
  // A bare model that was seen as a language model stays a bare one unless its head is now stored.
  if (config && config->is_changed() && (vocabulary || !broken_ties.empty() || has_task_head))
    catalog.set_companion(models::config_file, config->bytes());
  return names;
}

}  // namespace ferry::lora
