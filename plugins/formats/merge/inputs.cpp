#include "inputs.hpp"

#include <set>

#include "models/files.hpp"
#include "models/layers.hpp"
#include "models/layouts.hpp"
#include "models/names.hpp"

namespace ferry::merge {
namespace {

ChildCheckpoint open_input(const Reference& reference, const InputModel* lead, Catalog& catalog) try {
  return catalog.open_model({reference.path, catalog.option("model-root").value_or(""), reference.adapter,
                             lead == nullptr ? nullptr : &lead->checkpoint()});
} catch (const Error& error) {
  // A conversion can leave weights quantised, but a merge needs their values.
  const std::size_t advice = error.hint().find("; -o packed=keep");
  if (advice == std::string::npos) throw;
  throw Error(
      error.code(), error.message(),
      error.hint().starts_with("convert") ? "merge the unquantised model instead" : error.hint().substr(0, advice));
}

}  // namespace

InputModel::InputModel(const Reference& reference, const InputModel* lead, Catalog& catalog)
    : label_(reference.text),
      checkpoint_(open_input(reference, lead, catalog)),
      config_(config::Config::of(checkpoint_, models::config_file, catalog)) {
  for (std::size_t index = 0; index < checkpoint_.size(); ++index)
    plain_names_.push_back(models::without_training_wrappers(checkpoint_.tensor(index).name));
  const std::optional<config::Config>& shared = lead == nullptr ? config_ : lead->config_;
  const std::vector<std::string_view> names{plain_names_.begin(), plain_names_.end()};
  facts_.emplace(shared ? shared->root() : Value{}, names);
  index_tensors(catalog);
  // Its own config says what it ties.
  if (config_) {
    const bool is_as_shared = shared && shared->root() == config_->root();
    follow_ties(is_as_shared ? facts_->ties() : models::Model{config_->root(), names}.ties());
  }
  for (const std::string& key : keys_) {
    is_diffusion_model_ |= key.starts_with(models::denoiser_prefix);
    const auto layer = models::layer_of(key);
    if (!layer || !models::is_list_of_blocks(layer->list)) continue;
    std::uint64_t& length = lists_[std::string{layer->list}];
    length = std::max(length, checked_add(layer->number, 1));
  }
}

std::string InputModel::key_of(std::string_view stored_name) const {
  const std::string name = models::without_training_wrappers(stored_name);
  // Loading makes one tensor of many, such as of all experts, but they are merged as they are stored.
  return facts_->renamed(name).value_or(name);
}

bool InputModel::has_key_with(std::string_view part) const {
  if (const auto known = has_key_with_.find(part); known != has_key_with_.end()) return known->second;
  const auto has_part = [part](const std::string& key) { return key.find(part) != std::string::npos; };
  return has_key_with_[std::string{part}] = std::any_of(keys_.begin(), keys_.end(), has_part);
}

void InputModel::index_tensors(const Session& session) {
  std::vector<std::string_view> left_out;
  for (std::size_t index = 0; index < checkpoint_.size(); ++index) {
    const std::string_view name = checkpoint_.tensor(index).name;
    if (models::is_trainer_state(name)) {
      left_out.push_back(name);
      continue;
    }
    const auto [entry, is_new] = index_of_.try_emplace(key_of(name), index);
    if (!is_new) {
      throw Error(Errc::invalid_argument,
                  concat(quote(label_), " has both ", quote(name), " and ",
                         quote(checkpoint_.tensor(entry->second).name), ", which are one tensor to loaders"));
    }
    keys_.push_back(entry->first);
  }
  if (!left_out.empty())
    session.note(concat("left out the trainer's state in ", quote(label_), ": ", quote_some(left_out)));
}

void InputModel::follow_ties(const std::vector<models::Tie>& ties) {
  std::set<std::string> tied;
  for (const models::Tie& tie : ties) {
    const std::size_t stored =
        *std::find_if(tie.begin(), tie.end(), [](const models::Slot& slot) { return slot.index; })->index;
    for (const models::Slot& slot : tie) {
      // transformers leaves a name untied if it is stored with other values.
      if (slot.index && !is_same_tensor(checkpoint_, stored, checkpoint_, *slot.index)) continue;
      const std::string key = key_of(slot.name);
      const bool is_new = index_of_.try_emplace(key, stored).second;
      if (&slot != &tie.front()) tied.insert(key);
      if (&slot == &tie.front() && is_new) keys_.push_back(key);
    }
  }
  std::erase_if(keys_, [&tied](const std::string& key) { return tied.contains(key); });
}

std::optional<std::size_t> InputModel::find(std::string_view key) const {
  const auto found = index_of_.find(key);
  return found == index_of_.end() ? std::nullopt : std::optional{found->second};
}

std::optional<std::uint64_t> InputModel::embedding_rows() const {
  const auto& embedding = facts_->embedding();
  const auto index = embedding ? find(key_of(embedding->name)) : std::nullopt;
  if (!index || checkpoint_.tensor(*index).shape.empty()) return std::nullopt;
  return checkpoint_.tensor(*index).shape[0];
}

void require_no_adapters(const InputModels& inputs) {
  constexpr std::array factors{".lora_A.",    ".lora_a.", ".lora_embedding_A.", ".lora_down.", "lora.down.",
                               ".hada_w1_a.", ".lokr_w1"};
  if (inputs.size() < 2) return;
  for (const InputModel& input : inputs) {
    for (const std::string& key : input.keys()) {
      const std::string path = key + '.';
      const auto is_in_key = [&path](const char* factor) { return path.find(factor) != std::string::npos; };
      if (std::none_of(factors.begin(), factors.end(), is_in_key)) continue;
      // Some whole models, such as Phi-4-multimodal, have factors as part of their architecture.
      const bool is_of_peft = key.starts_with(models::adapter_prefix) || path.find(".default.") != std::string::npos;
      if (!is_of_peft && input.config() && input.embedding_rows()) continue;
      throw Error(Errc::invalid_argument,
                  concat(quote(input.label()), " is an adapter, and merging factors such as ", quote(key),
                         " one by one does not merge what adapters change"),
                  concat("name each adapter with its base model, as in BASE+", printable(input.label())));
    }
  }
}

void Mismatches::add(const std::string& kind, std::string text, std::string hint) {
  by_kind_[kind].push_back(std::move(text));
  if (!hint.empty() && !models::is_among(hint, hints_)) hints_.push_back(std::move(hint));
}

void Mismatches::fail_if_any() const {
  constexpr std::size_t most_shown = 4;
  std::string message;
  for (const auto& [kind, texts] : by_kind_) {
    message += concat(message.empty() ? "" : "; ", kind, ' ');
    for (std::size_t at = 0; at < std::min(texts.size(), most_shown); ++at)
      message += concat(at == 0 ? "" : ", ", texts[at]);
    if (texts.size() > most_shown) message += concat(" and ", texts.size() - most_shown, " more");
  }
  std::string hint;
  for (const std::string& one : hints_) hint += concat(hint.empty() ? "" : "; ", one);
  if (!message.empty()) throw Error(Errc::invalid_argument, "the models do not fit together: " + message, hint);
}

}  // namespace ferry::merge
