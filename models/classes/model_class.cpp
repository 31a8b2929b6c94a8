#include "classes/model_class.hpp"

#include <cctype>

#include "ferry/names.hpp"
#include "models/files.hpp"
#include "models/model.hpp"

namespace ferry::models {
namespace {

// A config can nest models without end; no real one has a tenth of these.
constexpr std::size_t most_parts = 200;

// For a config that names no class: first those with a head, whose ties are a superset of the bare model's.
constexpr std::array auto_classes{"AutoModelForSeq2SeqLM", "AutoModelForSpeechSeq2Seq", "AutoModelForImageTextToText",
                                  "AutoModelForMaskedLM",  "AutoModelForCausalLM",      "AutoModel"};

std::string_view first_word(std::string_view name) { return name.substr(0, name.find('.')); }

/// 0 if the flag is left out, 1 if it is false or null, and 2 if it is true.
std::size_t flag_state(const Value& config) {
  const Value* flag = config.find(tie_flag);
  return flag == nullptr ? 0 : flag->bits == 0 ? 1 : 2;
}

bool matches_some(const std::map<std::string, Pattern>& patterns, std::string_view name) {
  return std::any_of(patterns.begin(), patterns.end(), [name](const auto& one) { return one.second.search(name); });
}

}  // namespace

std::string with_placeholders(std::string_view name) {
  std::string pattern;
  while (!name.empty()) {
    const std::string_view word = first_word(name);
    const bool is_number = !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
    pattern.append(is_number ? "#" : word).append(word.size() < name.size() ? "." : "");
    name.remove_prefix(std::min(word.size() + 1, name.size()));
  }
  return pattern;
}

bool is_tie_flag_set(const Value& config) {
  return flag_state(config) == 2 || flag_state(member(config, "text_config")) == 2;
}

std::shared_ptr<const ModelClass> ModelClass::of(const Value& config) {
  const std::string& type = member(config, "model_type").text;
  const std::vector<Value>& stated = member(config, "architectures").items;
  if (type.empty() && stated.empty()) return nullptr;
  const Table table;
  std::optional<Value> entry = stated.empty() ? std::nullopt : table.find(stated.front().text);
  const auto as_stated = [&] {
    return std::make_shared<const ModelClass>(config, stated.front().text, std::move(*entry), true, table);
  };
  if (entry) {
    const std::string& own_type = member(*entry, "model_type").text;
    if (type.empty() || own_type.empty() || own_type == type) return as_stated();
  }
  // Auto classes go by the model type, so a class of another type counts only where they agree with it.
  const Value by_auto_class = table.find("model_type:" + type).value_or(Value{});
  const auto is_stated = [&](const Value& one) { return one.text == stated.front().text; };
  if (entry && std::any_of(by_auto_class.items.begin(), by_auto_class.items.end(), is_stated)) return as_stated();
  for (const std::string_view auto_class : auto_classes) {
    const std::string& name = member(by_auto_class, auto_class).text;
    entry = table.find(name);
    if (entry) return std::make_shared<const ModelClass>(config, name, std::move(*entry), false, table);
  }
  return nullptr;
}

ModelClass::ModelClass(Value config, std::string name, Value entry, bool is_stated, const Table& table)
    : config_(std::move(config)), name_(std::move(name)), is_stated_(is_stated) {
  add_part({"", std::move(entry), {}}, {}, table);
  conversion_.add(table.find("conversion:legacy").value_or(Value{}), {""});
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    add_facts(index);
    add_ties(index);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): `most_parts` bounds it.
void ModelClass::add_part(Part part, std::vector<std::string> conversions_above, const Table& table) {
  if (parts_.size() == most_parts) throw Error(Errc::limit, "the config has too many models within one another");
  parts_.push_back(part);
  const std::string& rules = member(part.entry, "conversion").text;
  if (!rules.empty() && !is_among(rules, conversions_above)) {
    // A part's rules apply with and without the base prefix.
    const std::string prefix = base_prefix().empty() ? "" : base_prefix() + '.';
    const std::string scope = part.path.substr(part.path.starts_with(prefix) ? prefix.size() : 0);
    conversion_.add(table.find("conversion:" + rules).value_or(Value{}),
                    part.path.empty() ? std::vector{scope} : std::vector{prefix + scope, scope});
    conversions_above.push_back(rules);
  }
  for_each_member(member(part.entry, "parts"), [&](const std::string& path, const Value& given) {
    add_part(choose_part(part, path, given, table), conversions_above, table);
  });
}

Part ModelClass::choose_part(const Part& parent, const std::string& path, const Value& given,
                             const Table& table) const {
  const std::string& usual_class = member(given, "class").text;
  Part part{concat(parent.path, path, '.'), table.find(usual_class).value_or(Value{}), parent.config_path,
            parent.is_required && given.find("optional") == nullptr,
            parent.has_known_sizes && given.find("sizes_vary") == nullptr};
  for (const std::string_view key : split(member(given, "config").text, '.')) part.config_path.emplace_back(key);
  const std::string& type = member(config_of(part), "model_type").text;
  if (given.find("config") == nullptr || type.empty() || type == member(part.entry, "model_type").text) return part;
  if (given.find("auto") == nullptr) {
    // Either the class is fixed and the type only a label, or the type chooses the class in a way that was not seen.
    part.is_required = false;
    return part;
  }
  const Value by_auto_class = table.find("model_type:" + type).value_or(Value{});
  part.entry = table.find(member(by_auto_class, member(given, "auto").text).text).value_or(Value{});
  // The parent altered the usual class, as a name such as "BertModel/2" shows, and would alter this one too.
  part.is_required = part.is_required && usual_class.find('/') == std::string::npos;
  return part;
}

void ModelClass::add_facts(std::size_t index) {
  const Part& part = parts_[index];
  const auto add_expected = [&](std::string_view key, std::map<std::string, Expected>& expected) {
    for_each_member(member(part.entry, key), [&](const std::string& name, const Value& formula) {
      expected[part.path + name] = {index, part.has_known_sizes ? formula.text : ""};
    });
  };
  add_expected("tensors", tensors_);
  add_expected("layers", layers_);
  add_expected("biases", biases_);
  add_expected("experts", experts_);
  for (const Value& text : member(part.entry, "may_lack").items) may_lack_.try_emplace(text.text, text.text);
  for (const Value& text : member(part.entry, "ignores").items) {
    // From the start of a word only: GPT-2 ignores "attn.bias", but needs "c_attn.bias".
    const bool starts_with_word = !text.text.empty() && std::isalpha(static_cast<unsigned char>(text.text[0])) != 0;
    ignored_.try_emplace(text.text, concat(starts_with_word ? R"(\b)" : "", "(?:", text.text, ')'));
  }
  for (const Value& text : member(part.entry, "f32").items) f32_.try_emplace(text.text, text.text);
  for (const Value& text : member(part.entry, "f32_unless_bf16").items)
    f32_unless_bf16_.try_emplace(text.text, text.text);
}

bool ModelClass::is_flag_set(const Part& part) const {
  const Value& config = config_of(part);
  if (const Value* other_key = config.find(member(part.entry, "tie_key").text)) return other_key->bits != 0;
  // One letter for each state of the flag, and then again for each state of the flag in text_config.
  const std::string& outcomes = member(part.entry, "tied_when").text;
  const std::size_t nested = outcomes.size() > 3 ? flag_state(member(config, "text_config")) : 0;
  const std::size_t at = flag_state(config) + 3 * nested;
  return at < outcomes.size() ? outcomes[at] == 'y' : flag_state(config) == 2;
}

void ModelClass::add_ties(std::size_t index) {
  const Part& part = parts_[index];
  bool is_usual_config = !part.entry.is(Value::Kind::null);
  for_each_member(member(part.entry, "ties_need"), [&](const std::string& key, const Value& needed) {
    const Value* stated = config_of(part).find(key);
    is_usual_config = is_usual_config && (stated == nullptr || *stated == needed);
  });
  are_ties_known_ = are_ties_known_ && is_usual_config;
  for (const Value& text : member(part.entry, "tied_layers").items) {
    may_lack_.try_emplace(text.text, text.text);
    has_tied_layers_ = true;
  }
  if (!is_flag_set(part) || part.path.find('#') != std::string::npos) return;
  for_each_member(member(part.entry, "ties"), [&](const std::string& name, const Value& source) {
    if (is_usual_config) return join(part.path + name, part.path + source.text, index);
    for (const std::string& one : {name, source.text}) may_lack_.try_emplace(part.path + one, part.path + one);
  });
}

void ModelClass::join(const std::string& name, const std::string& source, std::size_t part) {
  const auto tie_of = [this](const std::string& one) {
    const auto found =
        std::find_if(ties_.begin(), ties_.end(), [&](const ClassTie& tie) { return is_among(one, tie.names); });
    if (found != ties_.end()) return std::size_t(found - ties_.begin());
    ties_.push_back({{one}, {}});
    return ties_.size() - 1;
  };
  const std::size_t kept = tie_of(source);
  const std::size_t joined = tie_of(name);
  ties_[kept].parts.push_back(part);
  if (kept == joined) return;
  ties_[kept].names.insert(ties_[kept].names.end(), ties_[joined].names.begin(), ties_[joined].names.end());
  ties_[kept].parts.insert(ties_[kept].parts.end(), ties_[joined].parts.begin(), ties_[joined].parts.end());
  ties_.erase(ties_.begin() + std::ptrdiff_t(joined));
}

bool ModelClass::has_exact_names() const {
  const bool is_users_own = member(parts_.front().entry, "model_type").text.empty();
  return conversion_.is_exact() && (is_users_own || config_.find("auto_map") == nullptr);
}

std::size_t ModelClass::part_of(std::string_view name) const {
  const std::string pattern = with_placeholders(name);
  std::size_t index = parts_.size() - 1;
  while (!pattern.starts_with(parts_[index].path)) --index;
  return index;
}

const Value& ModelClass::config_of(const Part& part) const {
  const Value* config = &config_;
  for (const std::string& key : part.config_path) config = &member(*config, key);
  return *config;
}

bool ModelClass::has_child(const Part& part, std::string_view child) {
  const std::vector<Value>& children = member(part.entry, "children").items;
  return std::any_of(children.begin(), children.end(), [child](const Value& one) { return one.text == child; });
}

/// A bare model loads the weights of one with a head, and the other way round. Returns whether the prefix was added.
bool ModelClass::adjust_prefix(std::string& name) const {
  const std::string& prefix = base_prefix();
  const Part& whole = parts_.front();
  if (prefix.empty()) return false;
  if (is_under(name, prefix)) {
    const std::string rest = name.substr(prefix.size() + 1);
    const bool is_doubled =
        has_child(whole, first_word(rest)) && (!wraps_base_model() || (is_listed(rest) && !is_listed(name)));
    if (is_doubled) name = rest;
    if (is_doubled || !wraps_base_model()) return false;
  }
  const std::string prefixed = concat(prefix, '.', name);
  if (!wraps_base_model() || (has_child(whole, first_word(name)) && !is_listed(prefixed))) return false;
  name = prefixed;
  return true;
}

Loaded ModelClass::load(std::string_view stored_name) const {
  Loaded loaded = conversion_.apply(stored_name);
  const bool is_renamed = loaded.names.front() != stored_name;
  for (std::string& name : loaded.names) loaded.gained_prefix = adjust_prefix(name);
  // A name that is the model's own already is not renamed into one that the model lacks.
  if (is_renamed && is_listed(stored_name) && !is_listed(loaded.names.front())) return {{std::string{stored_name}}};
  return loaded;
}

std::string ModelClass::saved_name(const std::string& name) const {
  for (const Part& part : parts_) {
    if (!name.starts_with(part.path)) continue;
    if (const Value* saved = member(part.entry, "saved_as").find(std::string_view{name}.substr(part.path.size())))
      return part.path + saved->text;
  }
  return name;
}

std::string ModelClass::token_weight(std::string_view which) const {
  // A path that ends in a dot leaves the answer to that part.
  std::string path;
  for (const Part& part : parts_) {
    if (part.path != path) continue;
    const std::string& inner = member(part.entry, which).text;
    if (inner.empty()) break;
    path += inner;
    if (!path.ends_with('.')) return path + ".weight";
  }
  return {};
}

const Expected* ModelClass::expected_of(std::string_view name) const {
  const std::string pattern = with_placeholders(name);
  for (const auto* known : {&tensors_, &experts_}) {
    if (const auto found = known->find(pattern); found != known->end()) return &found->second;
  }
  return nullptr;
}

bool ModelClass::may_lack(std::string_view name) const { return matches_some(may_lack_, name); }

bool ModelClass::is_ignored_by_pattern(std::string_view name) const { return matches_some(ignored_, name); }

bool ModelClass::can_tie_head() const {
  const Value& entry = parts_.front().entry;
  return member(entry, "ties").find(token_weight("head")) != nullptr && member(entry, "tied_when").text.ends_with('y');
}

std::string ModelClass::module_holding(std::string_view name) const {
  const Part& part = parts_[part_of(name)];
  const std::string pattern = with_placeholders(name);
  const std::string_view child = first_word(std::string_view{pattern}.substr(part.path.size()));
  return has_child(part, child) ? concat(part.path, child) : "";
}

bool ModelClass::lacks_module_for(std::string_view name) const {
  return !is_listed(name) && parts_[part_of(name)].entry.find("children") != nullptr && has_exact_names() &&
         is_stated_ && module_holding(name).empty();
}

bool ModelClass::ignores(std::string_view name) const {
  return lacks_module_for(name) || (!is_listed(name) && is_ignored_by_pattern(name));
}

bool ModelClass::keeps_f32(std::string_view name, const Dtype& dtype) const {
  if (dtype != dtype::f16 && dtype != dtype::bf16) return false;
  return matches_some(f32_, name) || (dtype == dtype::f16 && matches_some(f32_unless_bf16_, name));
}

}  // namespace ferry::models
