#include "ranks/skeleton.hpp"

#include "context/context.hpp"
#include "ferry/tree.hpp"

namespace ferry::core {
namespace {

[[noreturn]] void needs_the_data() {
  throw Error(Errc::unsupported, "these options need the tensors' values, which only the ranks have",
              "save plainly, and convert the result");
}

struct Holder {
  std::uint32_t rank;
  std::size_t item;
};

struct Replicas {
  std::size_t tensor;
  const Box* box;
  std::uint64_t size;
  std::vector<Holder> holders;
};

std::string text_of(const Tensor& tensor) { return concat(tensor.dtype.name, ' ', shape_text(tensor.shape)); }

std::vector<Replicas> collect(const std::vector<LocalPlan>& plans, Checkpoint& skeleton) {
  std::vector<Replicas> all;
  std::map<std::tuple<std::size_t, Shape, Shape>, std::size_t> known;
  std::vector<std::uint32_t> first_rank;
  for (const LocalPlan& plan : plans) {
    for (std::size_t number = 0; number < plan.items.size(); ++number) {
      const Item& item = plan.items[number];
      std::size_t index = skeleton.find(item.whole.name);
      if (index == FERRY_NO_TENSOR) {
        index = first_rank.size();
        first_rank.push_back(plan.rank);
        skeleton.add(item.whole);
      }
      if (const Tensor& tensor = skeleton.tensor(index);
          tensor.dtype != item.whole.dtype || tensor.shape != item.whole.shape) {
        malformed("tensor ", quote(tensor.name), " is ", text_of(tensor), " on rank ", first_rank[index], ", but ",
                  text_of(item.whole), " on rank ", plan.rank, ", which holds ", item.box.as_region());
      }
      const auto [entry, is_new] = known.try_emplace({index, item.box.origin, item.box.extent}, all.size());
      if (is_new) all.push_back({index, &item.box, byte_size(item.whole.dtype, item.box.extent), {}});
      all[entry->second].holders.push_back({plan.rank, number});
    }
  }
  return all;
}

/// Leaves the chosen holder first. Boxes with no choice are counted first, then the others from the largest down.
void choose_holders(std::vector<Replicas>& all, std::size_t rank_count) {
  std::vector<Replicas*> in_turn(all.size());
  std::transform(all.begin(), all.end(), in_turn.begin(), [](Replicas& one) { return &one; });
  std::stable_sort(in_turn.begin(), in_turn.end(), [](const Replicas* one, const Replicas* other) {
    return std::pair{one->holders.size() == 1, one->size} > std::pair{other->holders.size() == 1, other->size};
  });
  std::vector<std::uint64_t> load(rank_count);
  for (Replicas* replicas : in_turn) {
    auto& holders = replicas->holders;
    holders.front() = *std::min_element(holders.begin(), holders.end(),
                                        [&](Holder one, Holder other) { return load[one.rank] < load[other.rank]; });
    load[holders.front().rank] += replicas->size;
  }
}

/// Adds what `ours` lacks, and collects the places where the two differ.
void merge(Value& ours, const Value& theirs, const std::string& path, std::set<std::string>& conflicts) {
  const auto below = [&path](const std::string& key) { return path.empty() ? key : concat(path, '.', key); };
  if (ours.is(Value::Kind::dict) && theirs.is(Value::Kind::dict)) {
    std::map<std::pair<Value::Kind, std::string>, std::size_t> entry_of;
    for (std::size_t at = 0; at < ours.entry_count(); ++at)
      entry_of[{ours.key_at(at).kind, key_text(ours.key_at(at))}] = at;
    for (std::size_t at = 0; at < theirs.entry_count(); ++at) {
      const Value& key = theirs.key_at(at);
      const auto [entry, is_new] = entry_of.try_emplace({key.kind, key_text(key)}, ours.entry_count());
      if (is_new) {
        ours.append(key, theirs.value_at(at));
      } else {
        merge(ours.value_at(entry->second), theirs.value_at(at), below(key_text(key)), conflicts);
      }
    }
  } else if (ours.kind == theirs.kind && ours.text == theirs.text && ours.bits == theirs.bits &&
             ours.items.size() == theirs.items.size()) {
    for (std::size_t at = 0; at < ours.items.size(); ++at)
      merge(ours.items[at], theirs.items[at], below(std::to_string(at)), conflicts);
  } else {
    conflicts.insert(path);
  }
}

void merge_values(const std::vector<LocalPlan>& plans, Checkpoint& skeleton) {
  Value tree;
  Value metadata = Value::dict();
  std::set<std::string> conflicts;
  for (const LocalPlan& plan : plans) {
    merge(metadata, plan.metadata, "", conflicts);
    if (tree.is(Value::Kind::null)) tree = plan.tree;
    if (!plan.tree.is(Value::Kind::null)) merge(tree, plan.tree, "", conflicts);
  }
  if (!conflicts.empty())
    skeleton.context().notice(
        FERRY_NOTICE_WARNING,
        "the ranks differ in values, of which the lowest rank's are saved: " + quote_some(conflicts));
  skeleton.set_tree(std::move(tree));
  skeleton.replace_metadata(std::move(metadata));
}

}  // namespace

void HeldSource::read_within_bounds(std::uint64_t /*offset*/, Bytes /*buffer*/) const { needs_the_data(); }

const HeldSource& as_held(const Source& source) {
  const auto* held = dynamic_cast<const HeldSource*>(&source);
  if (held == nullptr) needs_the_data();
  return *held;
}

void build_skeleton(const std::vector<LocalPlan>& plans, Checkpoint& skeleton) {
  std::vector<Replicas> all = collect(plans, skeleton);
  choose_holders(all, plans.size());
  for (const Replicas& replicas : all) {
    Tensor& tensor = skeleton.tensor(replicas.tensor);
    const Holder holder = replicas.holders.front();
    within_tensor(tensor.name, [&] {
      tensor.add_chunk(
          {&skeleton.arena().make_input<HeldSource>(replicas.size, holder.rank, holder.item), 0, 0, *replicas.box});
    });
  }
  for (std::size_t index = 0; index < skeleton.tensors().size(); ++index) {
    Tensor& tensor = skeleton.tensor(index);
    within_tensor(tensor.name, [&] { tensor.conclude(); });
  }
  merge_values(plans, skeleton);
}

}  // namespace ferry::core
