#include "chat_templates.hpp"
#include "gguf_vocab/vocabulary.hpp"
#include "model_files.hpp"
#include "models/files.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view template_file = "chat_template.jinja";
constexpr const char* processors_template_file = "chat_template.json";
constexpr std::string_view named_templates_folder = "additional_chat_templates/";
constexpr const char* template_key = "chat_template";

std::vector<std::string> tokenizer_files_of(const CheckpointView& model) {
  std::vector<std::string> names = model.companions();
  std::erase_if(names, [](const std::string& name) {
    return !name.starts_with(named_templates_folder) &&
           (name.find('/') != std::string::npos || !models::is_tokenizer_file(name));
  });
  return names;
}

std::string bytes_of(const CheckpointView& model, std::string_view name, const Session& session) {
  const auto file = model.companion(name);
  if (file) session.check_limit(Limit::header_bytes, file->size(), "a tokenizer file's size");
  return file ? file->read_all() : "";
}

std::string chat_template_of(const CheckpointView& model, const Session& session) {
  if (std::string text = bytes_of(model, template_file, session); !text.empty()) return decode_text(std::move(text));
  auto settings = config::Config::of(model, vocab::settings_file, session);
  if (!settings || settings->find({template_key}) == nullptr)
    settings = config::Config::of(model, processors_template_file, session);
  const Value& found = settings ? vocab::member(settings->root(), template_key) : Value{};
  for (const Value& named : found.items) {
    if (vocab::member(named, "name").text == vocab::default_template) return vocab::member(named, "template").text;
  }
  return found.text;
}

/// Of equally common ones, the first.
std::string commonest_template(const InputModels& inputs, const Session& session) {
  std::vector<std::string> all;
  for (const InputModel& input : inputs) all.push_back(chat_template_of(input.checkpoint(), session));
  std::erase(all, "");
  const auto is_rarer = [&all](const std::string& one, const std::string& other) {
    return std::count(all.begin(), all.end(), one) < std::count(all.begin(), all.end(), other);
  };
  return all.empty() ? "" : *std::max_element(all.begin(), all.end(), is_rarer);
}

void add_new_tokens(const Vocabulary& vocabulary, const InputModel& source, std::optional<config::Config>& settings,
                    Catalog& catalog) {
  Value added = Tokens::of(source, catalog)->added();
  added.items.insert(added.items.end(), vocabulary.new_tokens().begin(), vocabulary.new_tokens().end());
  catalog.set_companion(vocab::tokenizer_file,
                        config::with_member(decode_text(bytes_of(source.checkpoint(), vocab::tokenizer_file, catalog)),
                                            "added_tokens", added));
  const Value* listed = settings ? settings->find({"added_tokens_decoder"}) : nullptr;
  if (listed == nullptr || !listed->is(Value::Kind::dict)) return;
  Value by_id = *listed;
  for (Value entry : vocabulary.new_tokens()) {
    const std::string id = concat(entry.value_at(0).bits);
    entry.items.erase(entry.items.begin(), entry.items.begin() + 2);
    by_id.append(id, std::move(entry));
  }
  settings->set({"added_tokens_decoder"}, by_id);
}

/// A multimodal model's processor prefers a template in its own files to the tokenizer's.
void replace_processors_template(const CheckpointView& files, const std::string& text, Catalog& catalog) {
  for (const char* name : {processors_template_file, "processor_config.json"}) {
    auto settings = config::Config::of(files, name, catalog);
    if (!settings || settings->find({template_key}) == nullptr) continue;
    settings->set({template_key}, Value::string(text));
    catalog.set_companion(name, settings->bytes());
  }
}

bool has_same_tokenizer(const InputModel& lead, const ModelFiles& files) {
  const auto own = lead.checkpoint().companion(vocab::tokenizer_file);
  const auto other = files.holder.companion(vocab::tokenizer_file);
  return own && other && has_same_bytes(*own, *other);
}

std::size_t token_count(const std::optional<Tokens>& tokens) { return tokens ? tokens->texts().size() : 0; }

/// Whether the lead's adapter has added tokens that the named companions lack.
bool needs_adapters_tokenizer(const Recipe& recipe, const InputModel& lead, const ModelFiles& files,
                              const Session& session) {
  return files.are_named && !recipe.models.front().adapter.empty() && !has_same_tokenizer(lead, files) &&
         token_count(Tokens::of(files.holder, files.owner, session)) < token_count(Tokens::of(lead, session));
}

}  // namespace

void require_fitting_tokenizer(const InputModel& lead, const ModelFiles& files, const TokenChanges& tokens,
                               const Session& session) {
  const bool truncates = tokens.vocabulary == nullptr && session.flag_option("truncate-embeddings", false);
  if (!files.are_named || (tokens.vocabulary == nullptr && !truncates) || has_same_tokenizer(lead, files)) return;
  // Rows are matched and cut by the inputs' own tokenizers.
  if (truncates && !tokens.cut &&
      (!tokens.rows || token_count(Tokens::of(files.holder, files.owner, session)) <= *tokens.rows))
    return;
  throw Error(Errc::invalid_argument,
              concat("--companions brings another tokenizer than that of ", quote(lead.label()), ", and ",
                     truncates ? "cutting the embedding" : "the recipe", " chooses the tokenizer too"),
              truncates ? "leave out --companions, and the merge takes a tokenizer that fits"
                        : "leave out --companions, and name that model as the tokenizer's source; or keep it, and "
                          "leave the tokenizer out of the recipe");
}

TokenChanges token_changes(const InputModels& inputs, const Vocabulary* vocabulary, std::optional<std::uint64_t> rows,
                           const Session& session) {
  const InputModel& lead = inputs.front();
  if (vocabulary != nullptr || !rows || lead.embedding_rows() <= rows) return {rows, vocabulary, {}};
  // Rows that only pad the embedding can go. A tokenizer that cannot be read may need any row.
  const auto fits = [&](const InputModel& model) {
    const auto tokens = Tokens::of(model, session);
    return tokens ? tokens->texts().size() <= *rows
                  : model.embedding_rows() == rows && !tokenizer_files_of(model.checkpoint()).empty();
  };
  const bool needs_other =
      session.flag_option("copy-tokenizer", true) && !tokenizer_files_of(lead.checkpoint()).empty() && !fits(lead);
  for (std::size_t model = 0; model < inputs.size(); ++model) {
    if (needs_other ? !fits(inputs[model]) : inputs[model].embedding_rows() != rows) continue;
    if (needs_other) {
      session.note(concat("took the tokenizer of ", quote(inputs[model].label()), ", which fits the ",
                          count_of(*rows, "row"), " of the embedding"));
    }
    return {rows, nullptr, Cut{*rows, model, needs_other}};
  }
  if (!needs_other) return {rows, nullptr, Cut{*rows, 0, false}};
  throw Error(
      Errc::invalid_argument,
      concat("the embedding is cut to ", count_of(*rows, "row"), ", and no model has a tokenizer that fits them"),
      "give the smallest model its tokenizer, or pass --no-copy-tokenizer");
}

void write_tokenizer(const Recipe& recipe, const InputModels& inputs, const ModelFiles& files,
                     const TokenChanges& tokens, Catalog& catalog) {
  const Vocabulary* vocabulary = tokens.vocabulary;
  const std::size_t fitting = tokens.cut && tokens.cut->gives_tokenizer ? tokens.cut->model : 0;
  const InputModel& source = inputs[vocabulary == nullptr ? fitting : vocabulary->source()];
  const bool is_of_adapter = needs_adapters_tokenizer(recipe, inputs.front(), files, catalog);
  if (is_of_adapter)
    catalog.note(
        concat("took the tokenizer of ", quote(source.label()), ", which has more tokens than that of --companions"));
  const bool is_replaced = &source != &inputs.front() || is_of_adapter;
  const CheckpointView& holder = is_replaced ? source.checkpoint() : files.holder;
  const bool is_wanted = vocabulary != nullptr || catalog.flag_option("copy-tokenizer", true);
  if (is_replaced || !is_wanted) {
    for (const std::string& name : tokenizer_files_of(files.holder)) catalog.remove_companion(name);
    if (!is_wanted) return;
    for (const std::string& name : tokenizer_files_of(holder))
      catalog.set_companion(name, bytes_of(holder, name, catalog));
  }
  if (recipe.chat_template.empty() && chat_template_of(holder, catalog).empty() &&
      !commonest_template(inputs, catalog).empty()) {
    catalog.note(concat(is_replaced ? quote(source.label()) : files.owner,
                        " has no chat template, and the merge has its tokenizer",
                        vocabulary != nullptr || tokens.cut ? "; a recipe's 'chat_template: auto' takes another model's"
                                                            : " unless --companions names another model"));
  }
  const bool has_new_tokens = vocabulary != nullptr && !vocabulary->new_tokens().empty();
  if (!has_new_tokens && recipe.chat_template.empty()) return;
  auto settings = config::Config::of(holder, vocab::settings_file, catalog);
  if (has_new_tokens) {
    add_new_tokens(*vocabulary, source, settings, catalog);
    catalog.note(concat("the vocabulary gains ", count_of(vocabulary->new_tokens().size(), "token")));
  }
  if (!recipe.chat_template.empty()) {
    const std::string text =
        recipe.chat_template == "auto" ? commonest_template(inputs, catalog) : chat_template_for(recipe.chat_template);
    if (text.empty()) {
      catalog.warn("chat_template is 'auto', but no model has one");
    } else {
      catalog.set_companion(template_file, text);
      replace_processors_template(holder, text, catalog);
      if (settings && settings->find({template_key}) != nullptr) settings->set({template_key}, Value::string(text));
    }
  }
  if (settings && settings->is_changed()) catalog.set_companion(vocab::settings_file, settings->bytes());
}

}  // namespace ferry::merge
