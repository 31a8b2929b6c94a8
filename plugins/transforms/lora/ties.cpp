#include "ties.hpp"

namespace ferry::lora {
namespace {

using Group = std::vector<std::size_t>;

/// False also if neither changes. A flat format may hold a tied head as a second copy.
bool is_head_tied(const Changes& changes, const Base& base, const Session& session) {
  if (base.head() == nullptr || base.embedding() == nullptr) return false;
  const std::size_t head = place_of(*base.head(), base);
  const std::size_t embedding = place_of(*base.embedding(), base);
  if (!changes.contains(head) && !changes.contains(embedding)) return false;
  if (base.head()->is_implied) {
    if (changes.contains(head)) return true;
    if (!base.needs_head().has_value()) {
      session.warn(concat(quote(base.weight_name(*base.embedding())), " changes, and so does any head that is tied ",
                          "to it; convert the model's folder, whose config tells whether there is one"));
    }
    return base.needs_head() == true;
  }
  const auto first_name = [&](std::size_t index) { return base.checkpoint().tensor(index).tied_to.value_or(index); };
  return first_name(head) == first_name(embedding) ||
         (base.declares_tie() && has_same_bytes(held_at(head, base), held_at(embedding, base)));
}

/// The places of each tie.
std::map<std::size_t, Group> ties_of(const Base& base, bool has_tied_head) {
  const CheckpointView& checkpoint = base.checkpoint();
  std::vector<std::size_t> firsts(checkpoint.size());
  for (std::size_t index = 0; index < firsts.size(); ++index)
    firsts[index] = checkpoint.tensor(index).tied_to.value_or(index);
  if (has_tied_head) {
    if (base.head()->is_implied) firsts.push_back(firsts.size());
    const std::size_t of_head = firsts[place_of(*base.head(), base)];
    const std::size_t of_embedding = firsts[place_of(*base.embedding(), base)];
    std::replace(firsts.begin(), firsts.end(), of_head, of_embedding);
  }
  std::map<std::size_t, Group> ties;
  for (std::size_t place = 0; place < firsts.size(); ++place) {
    if (firsts[place] != place) ties.try_emplace(firsts[place], Group{firsts[place]}).first->second.push_back(place);
  }
  return ties;
}

class Settler {
 public:
  Settler(Changes& changes, const Base& base, const Session& session)
      : changes_(changes), base_(base), session_(session), unties_(session.option(tied_option.name) == "untie") {}

  void settle(Group tie) {
    std::erase_if(tie, [&](std::size_t place) { return changes_.contains(place) && changes_[place]->is_copy; });
    std::vector<std::shared_ptr<Change>> own;
    for (const std::size_t place : tie) {
      if (changes_.contains(place)) own.push_back(changes_[place]);
    }
    if (tie.size() < 2 || own.empty()) return;
    const auto shared = std::make_shared<Change>();
    if (!join_saved(own, *shared)) return;
    for (const std::size_t place : tie) require_same_shape(place, *shared);
    const bool is_lopsided = join_contributions(own, *shared);
    for (const std::size_t place : tie) {
      auto& change = changes_[place];
      if (!is_lopsided || !unties_) {
        change = shared;
      } else {
        change = std::make_shared<Change>(Change{shared->saved, shared->saved_by, false,
                                                 change ? change->contributions : std::vector<Contribution>{}});
      }
    }
    if (!is_lopsided || unties_) return;
    session_.warn(
        concat(quote(name_at(tie[0])), " and ", quote(name_at(tie[1])), " are tied, so an update to either ",
               "reaches both, as in PEFT's merge; to get the model as it was trained, pass -o lora-tied=untie"));
  }

 private:
  std::string name_at(std::size_t place) const {
    return place == base_.checkpoint().size() ? base_.weight_name(*base_.head())
                                              : std::string{base_.checkpoint().tensor(place).name};
  }

  /// False if they were saved with different values, and so were not tied in training.
  static bool join_saved(const std::vector<std::shared_ptr<Change>>& own, Change& shared) {
    for (const auto& change : own) {
      if (!change->saved) continue;
      if (shared.saved && !has_same_bytes(*shared.saved, *change->saved)) return false;
      shared.saved = change->saved;
      shared.saved_by = change->saved_by;
    }
    return true;
  }

  /// Steps were checked against their own name's shape, which another name's saved tensor may change.
  void require_same_shape(std::size_t place, const Change& shared) const {
    const Change* change = change_at(changes_, place);
    if (!shared.saved || change == nullptr || change->saved) return;
    const ShapeView old = held_at(place, base_).info().shape;
    const TensorInfo saved = shared.saved->info();
    if (std::equal(old.begin(), old.end(), saved.shape.begin(), saved.shape.end())) return;
    throw Error(
        Errc::invalid_argument,
        concat("tensor ", quote(saved.name), " resizes ", quote(name_at(place)), ", whose update has the old size"),
        "fold the adapter that has the old size first, in a run of its own");
  }

  /// Returns whether some update was trained for only one of the names.
  static bool join_contributions(const std::vector<std::shared_ptr<Change>>& own, Change& shared) {
    std::vector<Contribution>& all = shared.contributions;
    for (const auto& change : own) all.insert(all.end(), change->contributions.begin(), change->contributions.end());
    // Updates lie in the order of their adapters.
    std::sort(all.begin(), all.end(),
              [](const Contribution& one, const Contribution& other) { return one.update < other.update; });
    // With ensure_weight_tying each name has a view of the same pair, which counts once.
    const auto is_repeat = [](const Contribution& one, const Contribution& other) {
      return one.update->operand == other.update->operand && one.update->module.shares_pair;
    };
    all.erase(std::unique(all.begin(), all.end(), is_repeat), all.end());
    return std::any_of(all.begin(), all.end(), [](const Contribution& one) { return !one.update->module.shares_pair; });
  }

  Changes& changes_;
  const Base& base_;
  const Session& session_;
  bool unties_;
};

}  // namespace

bool settle_ties(Changes& changes, const Base& base, const Session& session) {
  const bool has_tied_head = is_head_tied(changes, base, session);
  Settler settler{changes, base, session};
  for (const auto& [first, tie] : ties_of(base, has_tied_head)) settler.settle(tie);
  return has_tied_head &&
         change_at(changes, place_of(*base.head(), base)) != change_at(changes, place_of(*base.embedding(), base));
}

}  // namespace ferry::lora
