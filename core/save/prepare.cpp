#include "save/prepare.hpp"

#include "kernels/cast.hpp"
#include "load/catalog.hpp"
#include "model/reconcile.hpp"
#include "read/tensor_reader.hpp"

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

void restore_ties(Checkpoint& checkpoint, Session& session, Workers& workers) {
  // If the first of three was edited, the other two are still one.
  constexpr std::size_t most_variants = 8;
  std::unordered_map<std::size_t, std::vector<const Tensor*>> variants_of;
  for (std::size_t index = 0; index < checkpoint.tensors().size(); ++index) {
    Tensor& tensor = checkpoint.tensor(index);
    if (tensor.former_tie == 0 || tensor.tied_to != FERRY_NO_TENSOR || !tensor.has_data) continue;
    auto& variants = variants_of[tensor.former_tie];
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

/// Rounding the scale of a tensor that is not cast with it would change all that tensor's values.
bool is_scale(const Tensor& tensor, const Checkpoint& checkpoint) {
  for (const std::string_view suffix : {"_scale", "_scale_inv"}) {
    if (!tensor.name.ends_with(suffix)) continue;
    const std::size_t scaled =
        checkpoint.find(std::string_view{tensor.name}.substr(0, tensor.name.size() - suffix.size()));
    return scaled != FERRY_NO_TENSOR && !is_castable(checkpoint.tensor(scaled).dtype);
  }
  return false;
}

void require_sane_size(const Checkpoint& checkpoint) {
  std::uint64_t total = 0;
  for (const Tensor& tensor : checkpoint.tensors()) {
    require_data(tensor);
    total = checked_add(total, tensor.byte_size());
  }
  checkpoint.context().limits.check_expansion(total, checkpoint.arena().input_bytes());
}

}  // namespace

void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session) {
  for (const Extension* extension : session.context().registry.of_kind(ExtensionKind::transform)) {
    if (extension->is_on_request) continue;
    session.involve(*extension);
    auto made = checkpoint->without_tensors();
    Catalog catalog{session, *made};
    const ferry_transform_call call{sizeof(ferry_transform_call),
                                    session.context().host(),
                                    &session,
                                    checkpoint.get(),
                                    &catalog,
                                    to_c(dtype),
                                    nullptr,
                                    0};
    const auto transform = extension->bind<ferry_transform>();
    int applied = 0;
    check(transform.apply(transform.self, &call, &applied));
    if (applied == 0) continue;
    catalog.conclude();
    checkpoint = std::move(made);
  }
}

std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const std::optional<Dtype>& dtype, Session& session,
                                    Workers& workers) {
  const bool skips_data = session.option("skip-data") == "true";
  if (!skips_data) require_sane_size(source);
  auto checkpoint = source.copy();
  if (!skips_data) restore_ties(*checkpoint, session, workers);
  apply_transforms(checkpoint, dtype ? dtype->name : "", session);
  reconcile_tree(*checkpoint);
  for (std::size_t index = 0; dtype && index < checkpoint->tensors().size(); ++index) {
    Tensor& tensor = checkpoint->tensor(index);
    if (!is_castable(tensor.dtype)) continue;
    if (tensor.dtype != *dtype && is_scale(tensor, *checkpoint)) {
      session.note("the scales of quantised tensors were not cast");
    } else {
      tensor.dtype = *dtype;
    }
  }
  if (dtype) checkpoint->find_ties();
  if (skips_data) {
    checkpoint->blank();
    session.warn("skip-data: the output is a skeleton, with zeros for every tensor");
  }
  return checkpoint;
}

}  // namespace ferry::core
