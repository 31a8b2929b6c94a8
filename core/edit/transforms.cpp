#include "edit/transforms.hpp"

#include <filesystem>

#include "ferry/url.hpp"
#include "kernels/cast.hpp"
#include "load/catalog.hpp"
#include "load/open.hpp"
#include "model/ledger.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

// It finds nothing to do twice, but has metadata to keep true to each cast.
constexpr std::string_view repeatable_transform = "dequantise";

constexpr std::string_view adapter_files = "adapter_model.safetensors adapter_model.bin";

/// A folder may hold a model beside its adapter, and would then open as the model.
std::string file_of_adapter(const std::string& path) {
  for (const std::string_view name : split(adapter_files, ' ')) {
    const std::filesystem::path file = std::filesystem::path{path} / name;
    if (std::error_code ignored; !path.empty() && std::filesystem::is_regular_file(file, ignored)) return file;
  }
  return path;
}

/// A named file has no companions, but PEFT's weights mean nothing without the config beside them.
std::string folder_of_adapter(const std::string& path) {
  const std::size_t name = path.rfind('/') + 1;
  if (!is_one_of(path.substr(name), adapter_files)) return {};
  return name == 0 ? "." : path.substr(0, name);
}

bool reads_alike(const Tensor& one, const Tensor& other) {
  const auto alike = [](const Chunk& left, const Chunk& right) {
    return left.source == right.source && left.byte_offset == right.byte_offset && left.flags == right.flags &&
           left.box == right.box && left.strides == right.strides;
  };
  return one.stored_dtype == other.stored_dtype && one.shape == other.shape &&
         std::equal(one.chunks.begin(), one.chunks.end(), other.chunks.begin(), other.chunks.end(), alike);
}

/// A transform does not say what it did, so that is told from its result.
void record(const Checkpoint& before, Checkpoint& after, const Extension& transform, bool has_operands) {
  std::vector<std::size_t> moved_to;
  for (const Tensor& tensor : before.tensors()) moved_to.push_back(after.find(tensor.name));
  Ledger& ledger = record_moves(before, after, moved_to, transform.name);
  ledger.applied.insert(&transform);
  for (Ledger::Entry& entry : ledger.entries) {
    if (entry.tensor == FERRY_NO_TENSOR) continue;
    const Tensor& made = after.tensor(entry.tensor);
    const Tensor& old = before.tensor(before.find(made.name));
    if (reads_alike(old, made)) continue;
    const bool dequantises = !is_castable(old.dtype) && is_castable(made.dtype);
    (has_operands ? entry.is_folded : dequantises ? entry.is_dequantised : entry.is_transformed) = true;
  }
}

}  // namespace

Operands::Operands(const Checkpoint& base, const std::vector<OperandRequest>& requests) {
  for (const OperandRequest& request : requests) {
    if (request.strength == 0) continue;
    if (request.checkpoint != nullptr) {
      std::string_view name = request.checkpoint->name;
      if (name.size() > 1 && name.starts_with('\'')) name = name.substr(1, name.size() - 2);
      described_.push_back({request.checkpoint, request.strength, to_c(name.empty() ? "memory" : name)});
      continue;
    }
    const auto [entry, is_new] = opened_.try_emplace(request.path);
    if (is_new) {
      const std::string path = file_of_adapter(request.path);
      entry->second =
          open_checkpoint(base.arena().shared_context(),
                          {.origin = {path}, .verifies = base.arena().verifies, .companions = folder_of_adapter(path)});
    }
    described_.push_back(
        {entry->second.get(), request.strength, to_c(entry->second->arena().intern(without_secrets(request.path)))});
  }
}

std::unique_ptr<Checkpoint> run_transform(const Extension& transform, const Checkpoint& input, const Operands& operands,
                                          std::string_view dtype, Session& session) {
  session.involve(transform);
  std::set<const Checkpoint*> met;
  for (const ferry_operand& operand : operands.all()) {
    const auto& checkpoint = static_cast<const Checkpoint&>(*operand.checkpoint);
    if (!met.insert(&checkpoint).second) continue;
    // A small file of views could otherwise ask for endless work, and leave no trace of it in the output's size.
    within([&] { return "in " + quote(view(operand.name)); }, [&] { require_proportionate(checkpoint); });
    input.arena().depend_on(checkpoint.shared_arena());
  }
  auto made = input.without_tensors();
  Catalog catalog{session, *made};
  const ferry_transform_call call{
      sizeof(ferry_transform_call), session.context().host(), &session, &input, &catalog, to_c(dtype),
      operands.all().data(),        operands.all().size()};
  const auto bound = transform.bind<ferry_transform>();
  int applied = 0;
  check(bound.apply(bound.self, &call, &applied));
  if (applied == 0) return nullptr;
  catalog.conclude();
  return made;
}

void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session) {
  const std::shared_ptr<const Ledger> earlier = checkpoint->ledger;
  if (earlier && earlier->is_edited && dtype.empty()) return;
  for (const Extension* transform : session.context().registry.of_kind(ExtensionKind::transform)) {
    const bool has_applied = earlier && earlier->applied.contains(transform);
    if (transform->is_on_request || (has_applied && transform->name != repeatable_transform)) continue;
    auto made = run_transform(*transform, *checkpoint, {}, dtype, session);
    if (!made) continue;
    record(*checkpoint, *made, *transform, false);
    checkpoint = std::move(made);
  }
}

void apply_step(std::unique_ptr<Checkpoint>& checkpoint, const Extension& transform, const Operands& operands,
                std::string_view dtype, Session& session) {
  auto made = run_transform(transform, *checkpoint, operands, dtype, session);
  if (!made) return;
  const bool has_operands = !operands.all().empty();
  record(*checkpoint, *made, transform, has_operands);
  for (const Tensor& old : checkpoint->tensors()) {
    const std::size_t index = made->find(old.name);
    if (has_operands && index != FERRY_NO_TENSOR && is_castable(old.dtype) && is_castable(made->tensor(index).dtype))
      made->tensor(index).dtype = old.dtype;
  }
  made->find_ties();
  checkpoint = std::move(made);
}

}  // namespace ferry::core
