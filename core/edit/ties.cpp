#include "edit/ties.hpp"

#include "edit/layouts.hpp"
#include "edit/model_facts.hpp"
#include "edit/rearrange.hpp"
#include "fill/tensor_reader.hpp"
#include "model/ledger.hpp"

namespace ferry::core {

bool has_equal_bytes(const Tensor& one, const Tensor& other, Workers& workers) {
  if (one.dtype != other.dtype || one.shape != other.shape) return false;
  const std::uint64_t size = one.byte_size();
  const std::uint64_t step = workers.budget().block_bytes / 2;
  const bool in_order =
      !one.chunks.empty() && (one.chunks[0].source->is_sequential() || other.chunks[0].source->is_sequential());
  std::atomic<std::uint64_t> next = 0;
  std::atomic<bool> equal = true;
  workers.run(in_order ? 1 : size / step + 1, [&] {
    TensorReader reader{workers.budget().block_bytes};
    Scratch scratch;
    for (std::uint64_t at = next.fetch_add(step); at < size && equal; at = next.fetch_add(step)) {
      const std::size_t count = std::min(step, size - at);
      const Bytes both = scratch.get(2 * count);
      reader.read(one, at, both.first(count));
      reader.read(other, at, both.last(count));
      if (std::memcmp(both.data(), both.data() + count, count) != 0) equal = false;
      workers.advance(0);
    }
  });
  return equal;
}

void restore_ties(Checkpoint& checkpoint, Session& session, Workers& workers) {
  // If the first of three was edited, the other two are still one.
  constexpr std::size_t most_variants = 8;
  std::unordered_map<std::size_t, std::vector<const Tensor*>> variants_of;
  std::uint64_t compared_bytes = 0;
  for (std::size_t index = 0; index < checkpoint.tensors().size(); ++index) {
    Tensor& tensor = checkpoint.tensor(index);
    const std::size_t group = std::exchange(tensor.former_tie, 0);
    if (group == 0 || tensor.tied_to != FERRY_NO_TENSOR || !tensor.has_data) continue;
    compared_bytes = checked_add(compared_bytes, tensor.byte_size());
    checkpoint.context().limits.check_expansion(compared_bytes, checkpoint.arena().input_bytes());
    auto& variants = variants_of[group];
    const auto twin = std::find_if(variants.begin(), variants.end(),
                                   [&](const Tensor* one) { return has_equal_bytes(*one, tensor, workers); });
    if (twin != variants.end()) {
      tensor.chunks = (*twin)->chunks;
      continue;
    }
    if (!variants.empty()) {
      session.note(concat("tensor ", quote(tensor.name), " was tied to ", quote(variants.front()->name),
                          " but differs now, so both are kept"));
    }
    if (variants.size() < most_variants) variants.push_back(&tensor);
  }
  checkpoint.find_ties();
}

void drop_ties(std::unique_ptr<Checkpoint>& checkpoint, Session& session) {
  const Checkpoint& source = *checkpoint;
  const std::size_t count = source.tensors().size();
  const auto first_of = [&source](std::size_t index) { return std::min(index, source.tensor(index).tied_to); };
  // Both are by the first name of each tie.
  std::map<std::size_t, std::vector<std::size_t>> ties;
  std::vector<std::size_t> kept_for(count);
  for (std::size_t index = 0; index < count; ++index) {
    kept_for[index] = index;
    if (const std::size_t first = first_of(index); first != index)
      ties.try_emplace(first, 1, first).first->second.push_back(index);
  }
  if (ties.empty()) return session.note("--tied drop: no tensors are tied");
  require_ties_are_optional(source.chosen_layout);
  const models::Model model = model_facts(source, session);
  for (const auto& [first, same] : ties) kept_for[first] = model.name_to_keep(same);

  NewNames names(count);
  std::vector<std::string_view> dropped;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string& name = source.tensor(index).name;
    const std::size_t kept = kept_for[first_of(index)];
    if (kept == index) {
      names[index] = name;
      continue;
    }
    dropped.push_back(name);
  }
  session.note(concat("dropped ", count_of(dropped.size(), "tied name"), ": ", quote_some(dropped)));

  auto made = rearranged(source, names, source.shared_arena());
  Ledger& ledger = own_ledger(*checkpoint);
  for (Ledger::Entry& entry : ledger.entries)
    entry.is_dropped_tie |= entry.tensor != FERRY_NO_TENSOR && !names[entry.tensor];
  std::vector<std::size_t> moved_to = moves_of(names);
  for (std::size_t index = 0; index < count; ++index) {
    if (names[index]) continue;
    moved_to[index] = moved_to[kept_for[first_of(index)]];
    ledger.dropped_ties.push_back({source.tensor(index).name, index});
  }
  ledger.follow(moved_to, {});
  ledger.tree_with_and_without_ties = {source.tree(), made->tree()};
  made->ledger = source.ledger;
  checkpoint = std::move(made);
}

}  // namespace ferry::core
