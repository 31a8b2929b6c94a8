#include "edit/transforms.hpp"

#include "load/catalog.hpp"
#include "load/open.hpp"

namespace ferry::core {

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
      entry->second =
          open_checkpoint(base.arena().shared_context(), {.origin = {request.path}, .verifies = base.arena().verifies});
    }
    described_.push_back({entry->second.get(), request.strength, to_c(entry->first)});
  }
}

std::unique_ptr<Checkpoint> run_transform(const Extension& transform, const Checkpoint& input, const Operands& operands,
                                          std::string_view dtype, Session& session) {
  session.involve(transform);
  std::set<std::shared_ptr<Arena>> met;
  for (const ferry_operand& operand : operands.all()) {
    const auto& arena = static_cast<const Checkpoint*>(operand.checkpoint)->shared_arena();
    if (met.insert(arena).second) input.arena().depend_on(arena);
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

}  // namespace ferry::core
