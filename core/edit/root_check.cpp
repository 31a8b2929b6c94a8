#include "edit/root_check.hpp"

#include "edit/model_facts.hpp"
#include "edit/ties.hpp"
#include "load/root.hpp"
#include "model/ledger.hpp"
#include "models/layouts.hpp"
#include "models/names.hpp"

namespace ferry::core {
namespace {

struct Loss {
  std::string_view name;
  bool is_tied;
};

/// The name that the loaded model has for a tensor beside the root or beside one of the root's parents; empty if it has
/// none. Another copy of the model lies under a key of its own, and so has none.
std::string place_in_model(std::string_view name, std::string_view root, const models::Model& model) {
  for (std::size_t start = 0; name.starts_with(root.substr(0, start));) {
    if (model.is_outside_base_model(name.substr(start))) return model.loaded_name(name.substr(start));
    const std::size_t dot = root.find('.', start);
    if (dot == std::string_view::npos) break;
    start = dot + 1;
  }
  return {};
}

bool is_tied_to_a_stored_name(std::string_view place, const models::Model& model) {
  const auto is_it = [&](const models::Slot& slot) { return model.loaded_name(slot.name) == place; };
  return std::any_of(model.ties().begin(), model.ties().end(),
                     [&](const models::Tie& tie) { return std::any_of(tie.begin(), tie.end(), is_it); });
}

bool has_twin_inside(std::string_view name, const Ledger::Root& root, const Budget& budget) {
  const auto outside = std::find_if(root.matrices_outside.begin(), root.matrices_outside.end(),
                                    [name](const Tensor& one) { return one.name == name; });
  if (outside == root.matrices_outside.end()) return false;
  Workers workers{budget};
  return !outside->has_data ||
         std::any_of(root.matrices_inside.begin(), root.matrices_inside.end(),
                     [&](const Tensor& one) { return one.has_data && has_equal_bytes(*outside, one, workers); });
}

std::optional<Loss> first_loss(const Checkpoint& checkpoint, const Checkpoint& files, const Session& session) {
  if (!checkpoint.ledger || !checkpoint.ledger->root) return std::nullopt;
  const Ledger::Root& root = *checkpoint.ledger->root;
  const models::Model model = model_facts(checkpoint, files, session);
  for (const Ledger::Entry& entry : checkpoint.ledger->entries) {
    if (entry.dropped_by != dropped_by_root || models::is_trainer_state(entry.name) ||
        models::is_recomputed_buffer(entry.name))
      continue;
    const std::string place = place_in_model(entry.name, root.path, model);
    const auto fills_place = [&](const Tensor& tensor) { return model.loaded_name(tensor.name) == place; };
    if (place.empty() || std::any_of(checkpoint.tensors().begin(), checkpoint.tensors().end(), fills_place)) continue;
    const bool is_tied = is_tied_to_a_stored_name(place, model);
    if (!is_tied || !has_twin_inside(entry.name, root, checkpoint.context().budget)) return Loss{entry.name, is_tied};
  }
  return std::nullopt;
}

}  // namespace

void require_model_within_root(const Checkpoint& checkpoint, const Checkpoint& files, const Session& session) {
  const std::optional<Loss> loss = first_loss(checkpoint, files, session);
  if (!loss || session.option("partial") == "true") return;
  throw Error(Errc::invalid_argument,
              concat("the root leaves out ", quote(loss->name),
                     loss->is_tied ? ", which differs from the embedding that the config would put in its place"
                                   : ", which the config's model has"),
              "give a root that holds it too, or leave out --root if the names begin with it; to convert the body "
              "alone to a folder, pass --partial");
}

bool is_cut_by_root(const Checkpoint& checkpoint) {
  return first_loss(checkpoint, checkpoint, {checkpoint.context(), FERRY_OPTION_WRITE, {}}).has_value();
}

}  // namespace ferry::core
