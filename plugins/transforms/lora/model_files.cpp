#include "model_files.hpp"

#include "config/config.hpp"

namespace ferry::lora {
namespace {

constexpr std::string_view config_name = "config.json";
constexpr std::string_view tokenizer_files =
    "tokenizer.json tokenizer_config.json tokenizer.model spiece.model added_tokens.json special_tokens_map.json "
    "vocab.json vocab.txt merges.txt chat_template.jinja";

struct Resizing {
  std::uint64_t from;
  std::uint64_t to;
  const Operand* adapter;
};

/// The first axis of a tensor before and after.
Resizing size_at(std::size_t place, const Changes& changes, const Base& base) {
  const ShapeView old = held_at(place, base).info().shape;
  const std::uint64_t from = old.empty() ? 1 : old[0];
  const Change* change = change_at(changes, place);
  if (old.empty() || change == nullptr || !change->saved) return {from, from, nullptr};
  return {from, change->saved->info().shape[0], change->saved_by};
}

std::optional<Resizing> resized_vocabulary(const Changes& changes, const Base& base) {
  if (base.embedding() == nullptr) return std::nullopt;
  const Resizing tokens = size_at(place_of(*base.embedding(), base), changes, base);
  if (const Target* head = base.head(); head != nullptr) {
    const std::size_t place = place_of(*head, base);
    const Resizing logits = size_at(place, changes, base);
    const bool is_used = !head->is_implied || base.needs_head() == true || changes.contains(place);
    if (is_used && logits.from == tokens.from && logits.to != tokens.to) {
      throw Error(Errc::invalid_argument,
                  concat("the adapters leave ", tokens.to, " tokens in ", quote(base.weight_name(*base.embedding())),
                         " but ", logits.to, " in ", quote(base.weight_name(*head))),
                  "save the adapter with both, by PEFT's save_embedding_layers=True");
    }
  }
  return tokens.from == tokens.to ? std::nullopt : std::optional{tokens};
}

/// The new tokens mean nothing to the base's tokenizer.
void take_tokenizer(const Operand& adapter, Catalog& catalog) {
  std::vector<std::string_view> taken;
  for (const std::string_view name : split(tokenizer_files, ' ')) {
    const auto file = adapter.checkpoint.companion(name);
    if (!file) continue;
    catalog.check_limit(Limit::header_bytes, file->size(), "a tokenizer file's size");
    catalog.set_companion(name, file->read_all());
    taken.push_back(name);
  }
  if (!taken.empty()) return catalog.note(concat("took ", quote_some(taken, taken.size()), " from the adapter"));
  catalog.warn(concat("adapter ", quote(adapter.name), " has no tokenizer; put the one that it was trained with ",
                      "in place of the base's"));
}

void report_other_resizings(const Changes& changes, const Base& base, const std::optional<Resizing>& vocabulary,
                            const Session& session) {
  for (const auto& [place, change] : changes) {
    const Resizing size = size_at(place, changes, base);
    if (size.from == size.to || (vocabulary && size.from == vocabulary->from && size.to == vocabulary->to)) continue;
    session.warn(concat("tensor ", quote(held_at(place, base).info().name), " goes from ", size.from, " to ", size.to,
                        " rows; change the model's config to match"));
  }
}

/// transformers applies an adapter that it finds in a model's folder, which would now be a second time.
void leave_out_adapter(const Base& base, Catalog& catalog) {
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"}) {
    if (!base.checkpoint().companion(name)) continue;
    catalog.remove_companion(name);
    catalog.note(concat("left out the base folder's ", quote(name)));
  }
}

}  // namespace

void update_model_files(const Changes& changes, bool is_head_untied, const Base& base, Catalog& catalog) {
  leave_out_adapter(base, catalog);
  const std::optional<Resizing> vocabulary = resized_vocabulary(changes, base);
  report_other_resizings(changes, base, vocabulary, catalog);
  if (!vocabulary && !is_head_untied) return;
  auto config = config::Config::of(base.checkpoint(), config_name, catalog);
  const auto report = [&](std::string_view event, std::string_view setting, bool is_set) {
    if (is_set) return catalog.note(concat(event, "; set ", setting, " in ", quote(config_name)));
    catalog.warn(concat(event, "; set ", setting, " in the model's config yourself"));
  };

  if (vocabulary) {
    for (const config::Path& path : config ? config->paths_to("vocab_size") : std::vector<config::Path>{}) {
      if (config->find(path)->bits == vocabulary->from) config->set(path, Value::integer(std::int64_t(vocabulary->to)));
    }
    report(concat("the vocabulary goes from ", vocabulary->from, " to ", vocabulary->to, " tokens"),
           concat("'vocab_size' to ", vocabulary->to), config && config->is_changed());
    if (config) take_tokenizer(*vocabulary->adapter, catalog);
  }
  if (is_head_untied) {
    if (config) {
      config->set({"tie_word_embeddings"}, Value::boolean(false));
      if (config->find({"text_config"}) != nullptr && config->find({"text_config"})->is(Value::Kind::dict))
        config->set({"text_config", "tie_word_embeddings"}, Value::boolean(false));
    }
    report("the head is no longer the embedding", "'tie_word_embeddings' to false", config.has_value());
  }
  if (config && config->is_changed()) catalog.set_companion(config_name, config->bytes());
}

}  // namespace ferry::lora
