#include "changes.hpp"

#include "lora/fit.hpp"

namespace ferry::lora {
namespace {

void add_saved(const Saved& saved, std::size_t place, const Base& base, Change& change, const Session& session) {
  const std::optional<Held> old = held_at(place, base);
  if (old) require_fit_in_place_of(old->info(), saved.tensor.info());
  const Saved* earlier = change.replacement();
  if (earlier != nullptr) require_fit_in_place_of(earlier->tensor.info(), saved.tensor.info());
  if (earlier != nullptr && earlier->strength() == 1 && saved.strength() == 1 &&
      !has_same_bytes(earlier->tensor, saved.tensor)) {
    // PEFT saves an embedding that it did not train if a pair targets it, and that must not undo another's training.
    if (old && has_same_bytes(*old, saved.tensor)) return;
    if (!old || !has_same_bytes(*old, earlier->tensor)) {
      session.warn(concat("the adapters ", quote(earlier->update->operand->name), " and ",
                          quote(saved.update->operand->name), " each replace ", quote(base.places()[place].name),
                          "; the later one's is kept"));
    }
  }
  change.saved.push_back(saved);
}

}  // namespace

bool has_same_bytes(const Held& one, const Held& other) {
  return is_same_tensor(one.checkpoint, one.index, other.checkpoint, other.index);
}

std::optional<Held> held_at(std::size_t place, const Base& base) {
  const std::optional<std::size_t> source = base.places()[place].source;
  return source ? std::optional{Held{base.checkpoint(), *source}} : std::nullopt;
}

const Saved* Change::replacement() const {
  const auto whole = std::find_if(saved.rbegin(), saved.rend(), [](const Saved& one) { return one.strength() == 1; });
  if (whole != saved.rend()) return &*whole;
  return saved.empty() ? nullptr : &saved.back();
}

const Change* change_at(const Changes& changes, std::size_t place) {
  const auto found = changes.find(place);
  return found == changes.end() ? nullptr : found->second.get();
}

Changes gather_changes(const std::vector<Update>& updates, const Base& base, const Session& session) {
  Changes changes;
  const auto at = [&changes](std::size_t place) -> Change& {
    std::shared_ptr<Change>& change = changes[place];
    if (!change) change = std::make_shared<Change>();
    return *change;
  };
  for (const Update& update : updates) {
    const Target& target = *update.target;
    for (const Role role : {Role::weight, Role::bias}) {
      if (!update.has(role)) continue;
      const std::size_t place = role == Role::weight ? *target.weight : *target.bias;
      const Saved saved{&update, {update.operand->checkpoint, *update.module[role]}};
      within([&] { return "adapter " + quote(update.operand->name); },
             [&] { add_saved(saved, place, base, at(place), session); });
    }
    if (update.has(Role::a) || update.has(Role::diff)) at(*target.weight).contributions.push_back({&update, false});
    if (update.has(Role::b_bias) || update.has(Role::diff_b)) at(*target.bias).contributions.push_back({&update, true});
  }
  return changes;
}

}  // namespace ferry::lora
