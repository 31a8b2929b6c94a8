#include "edit/edit.hpp"

#include "ferry/tree.hpp"
#include "kernels/cast.hpp"
#include "model/reconcile.hpp"
#include "save/prepare.hpp"

namespace ferry::core {

std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request) {
  Session session{source.context(), FERRY_OPTION_WRITE, request.settings};
  const auto& [dtype, kept, casts_all, on_overflow] = request.casting;
  if (!request.selection.includes.empty() || !request.selection.excludes.empty() || !kept.empty() ||
      !request.naming.stripped_prefixes.empty() || !request.naming.renames.empty() ||
      !request.naming.added_prefix.empty() || request.drops_ties || !request.metadata.empty())
    throw Error(Errc::unsupported, "only adapters and a dtype can be applied so far");
  const std::string_view type = dtype ? dtype->name : "";
  auto checkpoint = source.copy();
  if (dtype) apply_transforms(checkpoint, type, session);
  for (const Step& step : request.steps) {
    const Operands operands{source, step.operands};
    if (operands.all().empty() && !step.operands.empty()) continue;
    const Extension& transform = source.context().registry.require(ExtensionKind::transform, step.transform);
    auto made = run_transform(transform, *checkpoint, operands, type, session);
    if (!made) continue;
    for (std::size_t index = 0; index < made->tensors().size(); ++index) {
      Tensor& tensor = made->tensor(index);
      const std::size_t before = checkpoint->find(tensor.name);
      if (before != FERRY_NO_TENSOR && is_castable(tensor.dtype) && is_castable(checkpoint->tensor(before).dtype))
        tensor.dtype = checkpoint->tensor(before).dtype;
    }
    checkpoint = std::move(made);
    for (const ferry_operand& operand : operands.all())
      checkpoint->recipe += concat(step.transform, ' ', real_text(operand.strength), '\n');
  }
  for (std::size_t index = 0; dtype && index < checkpoint->tensors().size(); ++index) {
    if (Tensor& tensor = checkpoint->tensor(index); is_castable(tensor.dtype)) tensor.dtype = *dtype;
  }
  reconcile_tree(*checkpoint);
  checkpoint->find_ties();
  return checkpoint;
}

}  // namespace ferry::core
