// In training, PEFT wraps each name of a tied weight on its own, so a pair or a copy changes that name alone. A tensor
// that is saved whole without being a copy is the tied weight itself, and counts for every name.
#include "ties.hpp"

#include <numeric>
#include <set>

namespace ferry::lora {
namespace {

/// The places that are one tensor in the base.
using Group = std::vector<std::size_t>;

bool is_copy(const Saved& saved) { return saved.update->module.is_copy; }

bool has_same_saved(const Change& one, const Change& other) {
  return std::equal(one.saved.begin(), one.saved.end(), other.saved.begin(), other.saved.end(),
                    [](const Saved& left, const Saved& right) {
                      return left.strength() == right.strength() && has_same_bytes(left.tensor, right.tensor);
                    });
}

/// Puts an item among those of other updates, which lie in the order of their adapters.
template <class Item>
void insert_in_order(std::vector<Item>& items, const Item& item) {
  const auto is_earlier = [](const Item& one, const Item& other) { return one.update < other.update; };
  items.insert(std::upper_bound(items.begin(), items.end(), item, is_earlier), item);
}

template <class Item>
Item* of_adapter(std::vector<Item>& items, const Operand* adapter) {
  const auto found =
      std::find_if(items.begin(), items.end(), [adapter](const Item& one) { return one.update->operand == adapter; });
  return found == items.end() ? nullptr : &*found;
}

/// Works out the change of each name of one group.
class TiedChanges {
 public:
  TiedChanges(const Group& group, const Changes& changes) {
    for (const std::size_t place : group) {
      const Change* change = change_at(changes, place);
      const Change& own = changes_.emplace_back(change == nullptr ? Change{} : *change);
      for (const Saved& saved : own.saved) adapters_.insert(saved.update->operand);
      for (const Contribution& one : own.contributions) adapters_.insert(one.update->operand);
    }
    for (const Operand* adapter : adapters_) {
      spread_saved(adapter);
      spread_shared_pair(adapter);
    }
  }

  /// As PEFT's merge does, gives the updates of all names to each one that is not a copy.
  void share_updates() {
    std::vector<Change*> sharers;
    std::vector<Contribution> all;
    for (Change& change : changes_) {
      if (std::any_of(change.saved.begin(), change.saved.end(), is_copy)) continue;
      if (!sharers.empty() && !has_same_saved(*sharers.front(), change)) return;
      sharers.push_back(&change);
      for (const Contribution& one : change.contributions) {
        if (std::find(all.begin(), all.end(), one) == all.end()) insert_in_order(all, one);
      }
    }
    for (Change* change : sharers) change->contributions = all;
  }

  /// Names with equal changes get the same one.
  void store(const Group& group, Changes& changes) const {
    std::vector<std::shared_ptr<Change>> distinct;
    for (std::size_t at = 0; at < group.size(); ++at) {
      const Change& change = changes_[at];
      if (change.saved.empty() && change.contributions.empty()) continue;
      const auto twin = std::find_if(distinct.begin(), distinct.end(), [&](const auto& one) {
        return one->contributions == change.contributions && has_same_saved(*one, change);
      });
      changes[group[at]] = twin != distinct.end() ? *twin : distinct.emplace_back(std::make_shared<Change>(change));
    }
  }

 private:
  /// Names that were saved with different values were not tied in training.
  void spread_saved(const Operand* adapter) {
    std::optional<Saved> shared;
    for (Change& change : changes_) {
      const Saved* saved = of_adapter(change.saved, adapter);
      if (saved == nullptr || is_copy(*saved)) continue;
      if (shared && !has_same_bytes(shared->tensor, saved->tensor)) return;
      shared = *saved;
    }
    for (Change& change : changes_) {
      if (shared && of_adapter(change.saved, adapter) == nullptr) insert_in_order(change.saved, *shared);
    }
  }

  /// mlx-lm's tied head is its embedding, pair and all. With `ensure_weight_tying`, PEFT gives each name a view of one
  /// pair, though not of DoRA's magnitudes.
  void spread_shared_pair(const Operand* adapter) {
    std::vector<Contribution> pairs;
    for (Change& change : changes_) {
      const Contribution* one = of_adapter(change.contributions, adapter);
      if (one != nullptr && one->update->has(Role::a)) pairs.push_back(*one);
    }
    if (pairs.empty()) return;
    const Module& first = pairs.front().update->module;
    const auto is_view = [&first](const Contribution& one) {
      const Module& module = one.update->module;
      return module.shares_pair && module.scale == first.scale && !module[Role::magnitude];
    };
    const bool is_of_mlx = first.is_mlx && first.is_embedding && pairs.size() == 1;
    const bool are_views = pairs.size() == changes_.size() && std::all_of(pairs.begin(), pairs.end(), is_view);
    if (!is_of_mlx && !are_views) return;
    for (Change& change : changes_) {
      Contribution* own = of_adapter(change.contributions, adapter);
      if (own == nullptr) insert_in_order(change.contributions, pairs.front());
      if (own != nullptr) *own = pairs.front();
    }
  }

  std::vector<Change> changes_;  ///< One for each name.
  std::set<const Operand*> adapters_;
};

/// The groups in which something changes. A flat format may hold a tied name as a second copy.
std::vector<Group> changed_groups(const Changes& changes, const Base& base) {
  const std::vector<Place>& places = base.places();
  std::vector<std::size_t> firsts(places.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  for (std::size_t place = 0; place < places.size(); ++place) {
    const auto source = places[place].source;
    if (source && places[place].kind != Place::Kind::unmerged)
      firsts[place] = base.tensor_at(place).tied_to.value_or(*source);
  }
  for (const models::Tie& tie : base.model().ties()) {
    const auto changes_slot = [&](const models::Slot& slot) { return changes.contains(base.place_of(slot)); };
    if (std::none_of(tie.begin(), tie.end(), changes_slot)) continue;
    const std::size_t kept = firsts[base.place_of(tie.front())];
    for (const models::Slot& slot : tie) {
      const std::size_t other = firsts[base.place_of(slot)];
      if (other != kept && has_same_bytes(*held_at(kept, base), *held_at(other, base)))
        std::replace(firsts.begin(), firsts.end(), other, kept);
    }
  }
  std::map<std::size_t, Group> groups;
  for (const auto& [place, change] : changes) groups[firsts[place]];
  for (std::size_t place = 0; place < places.size(); ++place) {
    const auto group = groups.find(firsts[place]);
    if (group != groups.end() && places[place].kind != Place::Kind::unmerged) group->second.push_back(place);
  }
  std::vector<Group> tied;
  for (auto& [first, group] : groups) {
    if (group.size() > 1) tied.push_back(std::move(group));
  }
  return tied;
}

/// The embedding has changed on its own, and no adapter names the head.
void report_unknown_head(const Change& embedding, const Base& base, const Session& session) {
  const std::string text = concat(quote(base.places()[*base.embedding()].name),
                                  " changes, and so would any head that is tied to it, which the training left alone");
  const auto has_head = [](const auto& one) { return one.update->predicts_tokens; };
  const char* remedy = base.config() ? "describe the model's class in the file that $FERRY_MODELS names"
                                     : "convert the model's folder, whose config tells of the head";
  if (std::none_of(embedding.saved.begin(), embedding.saved.end(), has_head) &&
      std::none_of(embedding.contributions.begin(), embedding.contributions.end(), has_head))
    return session.warn(concat(text, "; if there is one, ", remedy));
  throw Error(Errc::not_found, text + "; the base does not say what its head is called",
              concat(remedy, ", or pass -o lora-tied=share to let the head change too"));
}

}  // namespace

std::vector<models::Tie> settle_ties(Changes& changes, const Base& base, const Session& session) {
  const bool shares = session.option(tied_option.name) == "share";
  const bool is_head_unknown = base.is_head_guessed() && !changes.contains(*base.head());
  std::set<std::size_t> parted;
  for (const Group& group : changed_groups(changes, base)) {
    TiedChanges tied{group, changes};
    if (shares) tied.share_updates();
    tied.store(group, changes);
    const auto differs = [&](std::size_t place) { return change_at(changes, place) != change_at(changes, group[0]); };
    if (std::any_of(group.begin(), group.end(), differs)) parted.insert(group.begin(), group.end());
  }

  std::vector<models::Tie> broken;
  for (const models::Tie& tie : base.model().ties()) {
    if (std::any_of(tie.begin(), tie.end(), [&](const auto& slot) { return parted.contains(base.place_of(slot)); }))
      broken.push_back(tie);
  }
  // Without a class that tells of it, the head is tied if the file says so, or leaves the head out.
  if (!broken.empty() || !base.head() || !base.embedding() || !parted.contains(*base.head())) return broken;
  const auto slot_at = [&base](std::size_t place) { return models::Slot{base.places()[place].name, place}; };
  if (!is_head_unknown) return {{slot_at(*base.embedding()), slot_at(*base.head())}};
  if (const Change* embedding = change_at(changes, *base.embedding()); embedding != nullptr && !shares)
    report_unknown_head(*embedding, base, session);
  return broken;
}

}  // namespace ferry::lora
