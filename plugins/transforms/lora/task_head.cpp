#include "task_head.hpp"

#include "ferry/names.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

const Saved* last_layer_of(const std::vector<const Saved*>& head) {
  for (const std::string_view layer : models::label_layers) {
    for (const Saved* saved : head) {
      if (models::leaf_of(saved->update->module.path) == layer && saved->tensor.info().shape.size() == 2) return saved;
    }
  }
  return nullptr;
}

/// A trainer may have saved the model's config beside the adapter, with the names of the labels.
Value labels_for(const Saved& last_layer, const Session& session) {
  const std::uint64_t count = last_layer.tensor.info().shape[0];
  if (const auto own = config::Config::of(last_layer.tensor.checkpoint, models::config_file, session);
      own && own->find({"id2label"}) != nullptr && models::label_count(own->root()) == count)
    return *own->find({"id2label"});
  session.check_limit(Limit::objects, count, "the number of labels");
  Value labels = Value::dict();
  for (std::uint64_t label = 0; label < count; ++label)
    labels.append(concat(label), Value::string(concat("LABEL_", label)));
  return labels;
}

void set_labels(const Saved& last_layer, config::Config& config, const Session& session) {
  const Value labels = labels_for(last_layer, session);
  const bool are_named = labels.entry_count() > 0 && labels.value_at(0).text != "LABEL_0";
  if (!are_named && models::label_count(config.root()) == labels.entry_count()) return;
  Value numbers = Value::dict();
  for (std::size_t at = 0; at < labels.entry_count(); ++at) {
    numbers.append(labels.value_at(at).text,
                   Value::integer(parse_number<std::int64_t>(labels.key_at(at).text).value_or(std::int64_t(at))));
  }
  config.set({"id2label"}, labels);
  config.set({"label2id"}, numbers);
  config.remove({"num_labels"});
  session.note(concat("the head has ", count_of(labels.entry_count(), "label"), "; set 'id2label' in ",
                      quote(models::config_file)));
}

void fit_names_to_class(const Changes& changes, const Base& base, Names& names, const Session& session) {
  const models::Model& model = base.model();
  std::vector<std::string_view> dropped;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (!names[place]) continue;
    const std::string name = base.name_in_model(place);
    if (!model.has_place_for(name) && !changes.contains(place)) {
      dropped.push_back(base.places()[place].name);
      names[place].reset();
      continue;
    }
    // Given a bare model's names beside a head's, older versions of transformers would load only the former.
    const std::string prefixed = concat(model.base_prefix(), '.', name);
    const std::string loaded = model.loaded_name(name);
    if (name == *names[place] && !is_under(name, model.base_prefix()) && is_under(loaded, model.base_prefix()) &&
        model.loaded_name(prefixed) == loaded)
      names[place] = prefixed;
  }
  session.note(concat("the adapter brings a head, so the model is now a ", model.class_name(),
                      dropped.empty() ? "" : ", which has no use for " + quote_some(dropped)));
}

}  // namespace

bool adopt_task_head(const Changes& changes, const Base& base, Names& names, std::optional<config::Config>& config,
                     const Session& session) {
  std::vector<const Saved*> head;
  bool is_new = false;
  for (const auto& [place, change] : changes) {
    const Saved* saved = change->replacement();
    if (saved == nullptr || !saved->update->module.is_task_head) continue;
    head.push_back(saved);
    is_new |= base.places()[place].kind == Place::Kind::added;
  }
  if (head.empty()) return false;
  if (config && base.config()->is_changed()) {
    fit_names_to_class(changes, base, names, session);
  } else if (is_new) {
    session.warn(concat("the adapter brings the head ", quote(head.front()->update->module.path),
                        ", but its class is unknown; load the model as the class that was trained"));
  }
  const Saved* last_layer = last_layer_of(head);
  if (config && last_layer != nullptr) set_labels(*last_layer, *config, session);
  return config && config->is_changed();
}

}  // namespace ferry::lora
