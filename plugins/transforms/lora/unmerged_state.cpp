#include "unmerged_state.hpp"

#include <cmath>

#include "changes.hpp"
#include "ferry/tiled.hpp"

namespace ferry::lora {
namespace {

/// Trainers often save a state and its adapter in different dtypes, so values may differ by BF16's rounding.
bool has_close_values(const Held& one, const Held& other) {
  constexpr float relative_error = 1.0F / 128;
  constexpr float smallest_f16 = 6e-8F;
  constexpr std::uint64_t compared_at_once = 16 << 10;
  if (one.info().dtype == other.info().dtype || !is_castable(one.info().dtype) || !is_castable(other.info().dtype))
    return has_same_bytes(one, other);
  const Floats left{one.checkpoint, one.index};
  const Floats right{other.checkpoint, other.index};
  if (left.count() != right.count()) return false;
  for (std::uint64_t first = 0; first < left.count(); first += compared_at_once) {
    std::vector<float> ours(std::min(compared_at_once, left.count() - first));
    std::vector<float> theirs(ours.size());
    left.read(first, ours);
    right.read(first, theirs);
    const auto is_close = [](float our, float their) {
      return std::fabs(our - their) <= relative_error * std::fabs(their) + smallest_f16;
    };
    if (!std::equal(ours.begin(), ours.end(), theirs.begin(), is_close)) return false;
  }
  return true;
}

}  // namespace

void require_own_adapter_folded(const std::vector<Update>& updates, const Base& base, const Session& session) {
  const auto is_unmerged = [](const Place& place) { return place.kind == Place::Kind::unmerged; };
  const auto count = std::uint64_t(std::count_if(base.places().begin(), base.places().end(), is_unmerged));
  if (count == 0) return;
  std::multimap<std::size_t, const Update*> by_place;
  for (const Update& update : updates) by_place.emplace(update.target->first_place(), &update);
  const Keys keys{base.checkpoint()};
  const auto is_folded = [&](const Place& place) {
    const Key key = keys.parse(place.name);
    const Target* target = key.role ? base.find_stored(key.module, Tower::unknown) : nullptr;
    if (target == nullptr) return false;
    const auto [first, last] = by_place.equal_range(target->first_place());
    return std::any_of(first, last, [&](const auto& entry) {
      const Update& update = *entry.second;
      return update.has(*key.role) && has_close_values({base.checkpoint(), *place.source},
                                                       {update.operand->checkpoint, *update.module[*key.role]});
    });
  };
  std::vector<std::string_view> lost;
  for (const Place& place : base.places()) {
    if (is_unmerged(place) && !is_folded(place)) lost.push_back(base.checkpoint().tensor(*place.source).name);
  }
  if (lost.empty()) {
    return session.note(concat("the base is a PeftModel's state; its ", count_of(count, "adapter tensor"),
                               " are among those folded, and its weights get their plain names"));
  }
  throw Error(Errc::invalid_argument,
              concat("the base is a PeftModel's state with an adapter of its own, which is not among those given: ",
                     quote_some(lost)),
              "add the adapter that was saved with this state, or the state's own file, as another adapter; or fold "
              "into the model that it was trained from");
}

}  // namespace ferry::lora
