#include "edit/ties.hpp"

#include "edit/rearrange.hpp"
#include "fill/tensor_reader.hpp"
#include "model/ledger.hpp"

namespace ferry::core {
namespace {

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

enum class Role { head, other, embedding, shared_embedding };

Role role_of(std::string_view name) {
  const auto has = [name](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (has("head.") || has("embed_out.") || has("predictions.decoder.") || has("proj_out.") || has("output.") ||
      has("output_projection.") || has("vocab_projector."))
    return Role::head;
  if (name.ends_with("shared.weight")) return Role::shared_embedding;
  return has("emb") || has("wte.") ? Role::embedding : Role::other;
}

/// With that flag false, transformers gives a model without a head a random one.
void require_config_to_tie(const Checkpoint& checkpoint, std::string_view head) {
  const Source* file = checkpoint.companion("config.json");
  if (file == nullptr) return;
  checkpoint.context().limits.check(FERRY_LIMIT_HEADER_BYTES, file->size(), "config.json");
  std::string text(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span{text}));
  // Not parsed, since Python writes what is no JSON. A nested config may be the one that counts.
  std::erase_if(text, [](char byte) { return std::uint8_t(byte) <= ' '; });
  if (text.find(R"("tie_word_embeddings":false)") == std::string::npos ||
      text.find(R"("tie_word_embeddings":true)") != std::string::npos)
    return;
  throw Error(Errc::invalid_argument,
              concat("--tied drop would drop ", quote(head),
                     ", but config.json has tie_word_embeddings false, so the model would load with a random head"),
              "set that flag to true, or keep the ties");
}

}  // namespace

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
  std::vector<std::size_t> kept_for(count);  // By the first name of each tie.
  for (std::size_t index = 0; index < count; ++index) {
    std::size_t& kept = kept_for[first_of(index)];
    if (first_of(index) == index || role_of(source.tensor(index).name) > role_of(source.tensor(kept).name))
      kept = index;
  }

  NewNames names(count);
  std::vector<std::string_view> dropped;
  std::string_view head;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string& name = source.tensor(index).name;
    const std::size_t kept = kept_for[first_of(index)];
    if (kept == index) {
      names[index] = name;
      continue;
    }
    dropped.push_back(name);
    if (role_of(name) == Role::head && role_of(source.tensor(kept).name) >= Role::embedding) head = name;
  }
  if (dropped.empty()) return session.note("--tied drop: no tensors are tied");
  if (!head.empty()) require_config_to_tie(source, head);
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
