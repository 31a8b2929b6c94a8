#include "models/model.hpp"

#include "classes/model_class.hpp"
#include "ferry/names.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

/// The flag in this config, and the one in its text_config, which older multimodal models go by.
void clear_flags(config::Path path, std::string_view other_key, config::Config& config) {
  const auto at = [&path](std::string_view key) {
    config::Path longer = path;
    longer.emplace_back(key);
    return longer;
  };
  config.set(at(tie_flag), Value::boolean(false));
  if (!other_key.empty() && config.find(at(other_key)) != nullptr) config.set(at(other_key), Value::boolean(false));
  path.emplace_back("text_config");
  if (const Value* nested = config.find(path); nested != nullptr && nested->is(Value::Kind::dict))
    config.set(at(tie_flag), Value::boolean(false));
}

/// In a decoder with one embedding, the flag holds that embedding and the head together, and nothing else.
void clear_flags_of_plain_decoder(const Tie& tie, config::Config& config) {
  if (tie.size() != 2 || usual_role(tie[0].name) != TokenRole::embedding || !tie[1].name.ends_with("lm_head.weight") ||
      member(config.root(), "is_encoder_decoder").bits != 0)
    return;
  const config::Path outer{std::string{tie_flag}};
  const config::Path inner{"text_config", std::string{tie_flag}};
  const bool has_inner = config.find(inner) != nullptr;
  if (has_inner) config.set(inner, Value::boolean(false));
  if (!has_inner || config.find(outer) != nullptr) config.set(outer, Value::boolean(false));
}

const ClassTie* tie_with(const ModelClass& model, std::string_view name) {
  const auto found = std::find_if(model.ties().begin(), model.ties().end(),
                                  [name](const ClassTie& tie) { return is_among(name, tie.names); });
  return found == model.ties().end() ? nullptr : &*found;
}

}  // namespace

std::string class_for_task(const Value& config, std::string_view task) {
  const Table table;
  const Value by_auto_class = table.find("model_type:" + member(config, "model_type").text).value_or(Value{});
  constexpr std::string_view bare_ending = "Model";
  const std::string& bare = member(by_auto_class, "AutoModel").text;
  if (task.empty() || !bare.ends_with(bare_ending)) return {};
  std::string name = concat(bare.substr(0, bare.size() - bare_ending.size()), task);
  if (table.find(name)) return name;
  // The names of the older language models follow no rule, as in "GPT2LMHeadModel".
  return member(by_auto_class, concat("AutoModel", task)).text;
}

std::uint64_t label_count(const Value& config) {
  constexpr std::uint64_t usual_count = 2;
  if (const Value& count = member(config, "num_labels"); count.is(Value::Kind::integer)) return count.bits;
  const Value& labels = member(config, "id2label");
  return labels.is(Value::Kind::dict) ? labels.entry_count() : usual_count;
}

Model::Model(const Value& config, std::vector<std::string_view> names)
    : names_(std::move(names)),
      class_(ModelClass::of(config)),
      may_drop_head_(config.is(Value::Kind::null) || is_tie_flag_set(config)) {
  if (class_) ask_class();
  // Code that comes with a model may give a familiar class's name to other modules.
  if (class_ && !class_->has_exact_names() && embedding_ && !embedding_->index && ties_.empty()) class_ = nullptr;
  if (!class_) guess_from_names(config);
}

Model Model::of(const CheckpointView& checkpoint, const Session& session) {
  std::vector<std::string_view> names(checkpoint.size());
  for (std::size_t index = 0; index < names.size(); ++index) names[index] = checkpoint.tensor(index).name;
  const auto config = config::Config::of(checkpoint, config_file, session);
  const Value none;
  return {config ? config->root() : none, std::move(names)};
}

void Model::ask_class() {
  const std::string embedding = class_->token_weight("embedding");
  const std::string head = class_->token_weight("head");
  std::map<std::string, std::optional<std::size_t>> stored_at{{embedding, {}}, {head, {}}};
  for (const ClassTie& tie : class_->ties()) {
    for (const std::string& name : tie.names) stored_at[name];
  }
  // A name that is left out follows the manner of those that are there.
  bool is_saved_manner = false;
  bool lacks_prefix = false;
  for (std::size_t index = 0; index < names_.size(); ++index) {
    const Loaded loaded = class_->load(names_[index]);
    const auto wanted = stored_at.find(loaded.names.front());
    if (wanted == stored_at.end() || wanted->second || loaded.is_converted) continue;
    wanted->second = index;
    is_saved_manner |= wanted->first != names_[index] && class_->saved_name(wanted->first) == names_[index];
    lacks_prefix |= concat(class_->base_prefix(), '.', names_[index]) == wanted->first;
  }
  const auto slot_of = [&](const std::string& name) -> Slot {
    if (const auto index = stored_at.at(name)) return {std::string{names_[*index]}, index};
    if (is_saved_manner) return {class_->saved_name(name), {}};
    return {name.substr(lacks_prefix && is_under(name, base_prefix()) ? base_prefix().size() + 1 : 0), {}};
  };
  if (!embedding.empty()) embedding_ = slot_of(embedding);
  if (!head.empty()) head_ = slot_of(head);
  for (const ClassTie& given : class_->ties()) {
    Tie tie(given.names.size());
    std::transform(given.names.begin(), given.names.end(), tie.begin(), slot_of);
    if (std::any_of(tie.begin(), tie.end(), [](const Slot& slot) { return slot.index; }))
      ties_.push_back(std::move(tie));
  }
}

void Model::guess_from_names(const Value& config) {
  std::map<TokenRole, std::vector<Slot>> by_role;
  for (std::size_t index = 0; index < names_.size(); ++index) {
    if (const TokenRole role = usual_role(names_[index]); role != TokenRole::none && names_[index].ends_with(".weight"))
      by_role[role].push_back({std::string{names_[index]}, index});
  }
  const auto only = [&](TokenRole role) {
    return by_role[role].size() == 1 ? std::optional{by_role[role].front()} : std::nullopt;
  };
  embedding_ = only(by_role[TokenRole::shared_embedding].empty() ? TokenRole::embedding : TokenRole::shared_embedding);
  head_ = only(TokenRole::head);
  if (is_tie_flag_set(config) && embedding_ && head_) ties_.push_back({*embedding_, *head_});
}

bool Model::is_class_stated() const { return class_ && class_->is_stated(); }
std::string_view Model::class_name() const { return class_ ? std::string_view{class_->name()} : ""; }
std::string_view Model::base_prefix() const { return class_ ? std::string_view{class_->base_prefix()} : ""; }
bool Model::are_ties_known() const { return class_ && class_->are_ties_known(); }

std::string Model::loaded_name(std::string_view stored_name) const {
  return class_ ? class_->load(stored_name).names.front() : std::string{stored_name};
}

std::optional<std::string> Model::renamed(std::string_view stored_name) const {
  if (!class_) return std::nullopt;
  Loaded loaded = class_->load(stored_name);
  return loaded.is_converted ? std::nullopt : std::optional{std::move(loaded.names.front())};
}

bool Model::is_converted(std::string_view stored_name) const {
  return class_ && class_->load(stored_name).is_converted;
}

bool Model::has_place_for(std::string_view stored_name) const {
  return !class_ || !class_->lacks_module_for(loaded_name(stored_name));
}

bool Model::is_outside_base_model(std::string_view stored_name) const {
  if (!class_ || !class_->wraps_base_model()) return false;
  const std::string name = loaded_name(stored_name);
  return !is_under(name, base_prefix()) && !class_->module_holding(name).empty();
}

std::vector<Tie> Model::untie(const Tie& tie, config::Config& config) const {
  const auto class_tie_of = [this](const ModelClass& model, const Tie& one) {
    return one.empty() ? nullptr : tie_with(model, loaded_name(one.front().name));
  };
  if (!class_) clear_flags_of_plain_decoder(tie, config);
  // Where the flag must stay, loaders still untie names that are stored with different values.
  const ClassTie* own = are_ties_known() && !class_->has_tied_layers() ? class_tie_of(*class_, tie) : nullptr;
  if (own == nullptr) return {tie};
  config::Config cleared = config;
  for (const std::size_t index : own->parts) {
    const Part& part = class_->parts()[index];
    if (part.entry.find("flag_has_side_effects") != nullptr) return {tie};
    clear_flags(part.config_path, member(part.entry, "tie_key").text, cleared);
  }
  const auto after = ModelClass::of(cleared.root());
  if (!after || class_tie_of(*after, tie) != nullptr) return {tie};
  config = std::move(cleared);
  std::vector<Tie> released;
  for (const Tie& one : ties_) {
    const ClassTie* left = class_tie_of(*after, one);
    if (left == nullptr || left->names.size() != one.size()) released.push_back(one);
  }
  return released;
}

std::size_t Model::name_to_keep(const std::vector<std::size_t>& same) const {
  const auto has = [](const Tie& tie, std::size_t index) {
    return std::any_of(tie.begin(), tie.end(), [index](const Slot& slot) { return slot.index == index; });
  };
  const auto by_role = [this](std::size_t one, std::size_t other) {
    return usual_role(names_[one]) < usual_role(names_[other]);
  };
  std::size_t kept = *std::max_element(same.begin(), same.end(), by_role);
  const Tie* restored = nullptr;
  for (const Tie& tie : ties_) {
    const auto first = std::find_if(tie.begin(), tie.end(), [&same](const Slot& slot) {
      return std::find(same.begin(), same.end(), slot.index) != same.end();
    });
    if (first == tie.end() || restored != nullptr) continue;
    kept = first->index.value_or(kept);
    restored = &tie;
  }
  for (const std::size_t index : same) {
    if (index == kept || (restored != nullptr && has(*restored, index))) continue;
    const std::string name = loaded_name(names_[index]);
    const bool is_head = usual_role(name) == TokenRole::head || (head_ && head_->index == index);
    const bool is_needed = class_ && class_->has_exact_names() && class_->is_stated()
                               ? !class_->may_lack(name) && !class_->ignores(name)
                               : is_head && !may_drop_head_;
    if (!is_needed) continue;
    const bool is_for_flag = is_head && !may_drop_head_;
    throw Error(
        Errc::invalid_argument,
        concat("--tied drop would drop ", quote(names_[index]), ", but ",
               is_for_flag ? concat("the config does not have ", tie_flag, " true")
                           : concat(class_name(), " does not tie it to ", quote(names_[kept])),
               ", so the model would load with a random one"),
        is_for_flag ? concat("keep the ties, or write a folder with --config ", tie_flag, "=true") : "keep the ties");
  }
  return kept;
}

std::optional<bool> Model::is_among_modules(std::string_view stored_name, std::string_view list) const {
  if (!class_) return std::nullopt;
  const std::string name = loaded_name(stored_name);
  const Part& part = class_->parts()[class_->part_of(name)];
  if (part.entry.is(Value::Kind::null)) return std::nullopt;
  const std::string pattern = with_placeholders(name);
  const std::vector<Value>& modules = member(part.entry, list).items;
  return std::any_of(modules.begin(), modules.end(),
                     [&](const Value& module) { return concat(part.path, module.text, ".weight") == pattern; });
}

std::optional<bool> Model::is_conv1d(std::string_view stored_name) const {
  return is_among_modules(stored_name, "conv1d");
}

std::optional<bool> Model::is_linear(std::string_view stored_name) const {
  const std::optional<bool> is_other = is_among_modules(stored_name, "not_linear");
  return is_other ? std::optional{!*is_other && !*is_conv1d(stored_name)} : std::nullopt;
}

bool Model::keeps_f32(std::string_view stored_name, const Dtype& dtype) const {
  return class_ && class_->keeps_f32(loaded_name(stored_name), dtype);
}

}  // namespace ferry::models
