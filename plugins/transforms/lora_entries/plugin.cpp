// For the LoRA reader: the adapters' own tensors, and a tree that lists what each adapter does to each parameter.
#include "ferry/plugin.hpp"

#include "lora/updates.hpp"

namespace ferry::lora {
namespace {

constexpr auto tensor_keys = std::to_array<std::pair<Role, std::string_view>>({
    {Role::a, "A"},
    {Role::b, "B"},
    {Role::diff, "diff"},
    {Role::diff_b, "diff_b"},
    {Role::magnitude, "magnitude"},
    {Role::b_bias, "B_bias"},
    {Role::weight, "weight"},
    {Role::bias, "bias"},
});

Value describe(const Update& update, std::int64_t adapter, const Base& base, Catalog& catalog) {
  const Module& module = update.module;
  Value entry = Value::dict();
  entry.append("parameter", Value::string(update.target == nullptr ? own_path(module.path) + ".weight"
                                                                   : base.weight_name(*update.target)));
  entry.append("adapter", Value::integer(adapter));
  entry.append("strength", Value::real(update.operand->strength));
  if (update.has(Role::a)) {
    entry.append("rank", Value::integer(std::int64_t(module.rank)));
    entry.append("alpha", Value::real(module.alpha));
    entry.append("scale", Value::real(module.scale));
    entry.append("transposed", Value::boolean(update.is_transposed));
  }
  for (const auto& [role, key] : tensor_keys) {
    if (!update.has(role)) continue;
    const std::string name = concat(adapter, '/', update.tensor(role).name);
    catalog.copy_tensor(update.operand->checkpoint, *module[role], name);
    entry.append(key, Value::tensor(name));
  }
  return entry;
}

class Entries final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    const Base base{input.checkpoint, catalog};
    const std::vector<Update> updates = match(input.operands, base, catalog);
    std::multimap<std::size_t, const Update*> in_base_order;
    for (const Update& update : updates) {
      const Target* target = update.target;
      in_base_order.emplace(target == nullptr ? 0 : target->weight.value_or(target->bias.value_or(0)), &update);
    }
    Value entries = Value::list();
    for (const auto& [place, update] : in_base_order)
      entries.items.push_back(describe(*update, update->operand - input.operands.data(), base, catalog));
    catalog.set_tree(entries);
    const Value metadata = input.checkpoint.metadata();
    for (std::size_t entry = 0; entry < metadata.entry_count(); ++entry)
      catalog.remove_metadata(metadata.key_at(entry).text);
    return true;
  }
};

}  // namespace
}  // namespace ferry::lora

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "lora-entries",
                        .summary = "Lists what LoRA adapters do to each parameter",
                        .priority = 100,
                        .options = {ferry::lora::unmatched_option},
                        .flags = FERRY_EXTENSION_ON_REQUEST},
                       std::make_shared<ferry::lora::Entries>());
}
