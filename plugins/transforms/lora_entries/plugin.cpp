// For the LoRA reader: the adapters' own tensors, and a tree that lists what each adapter does to each parameter.
#include <set>

#include "ferry/transform.hpp"
#include "lora/fit.hpp"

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

/// As in the fold, saved tensors take their places before any update meets them.
void require_fit(const std::vector<Update>& updates, const Base& base) {
  std::map<std::size_t, ShapeView> shapes;  // By place.
  const auto for_each_tensor = [&](const auto& work) {
    for (const Update& update : updates) {
      if (update.target == nullptr) continue;
      for (const Role role : {Role::weight, Role::bias}) {
        const auto place = role == Role::weight ? update.target->weight : update.target->bias;
        // Weights that are packed into bytes, as by bitsandbytes, do not have the layer's shape.
        if (!place || (base.places()[*place].source && base.tensor_at(*place).dtype == dtype::u8)) continue;
        within([&] { return "adapter " + quote(update.operand->name); }, [&] { work(update, role, *place); });
      }
    }
  };
  for_each_tensor([&](const Update& update, Role role, std::size_t place) {
    if (!update.has(role)) return;
    if (base.places()[place].source) require_fit_in_place_of(base.tensor_at(place), update.tensor(role));
    shapes[place] = update.tensor(role).shape;
  });
  for_each_tensor([&](const Update& update, Role role, std::size_t place) {
    const ShapeView shape = shapes.contains(place) ? shapes[place] : base.tensor_at(place).shape;
    if (role == Role::bias) return require_fit_to_bias(update, base.places()[place].name, shape);
    require_fit_to_weight(update, base.places()[place].name, shape);
  });
}

std::string_view wrappers_of(std::string_view path) {
  return path.substr(0, path.size() - unwrap(path).stages.back().size());
}

/// Those without which two modules would have one name: two of one adapter, or of different parts of a pipeline.
std::set<std::string_view> telling_wrappers(const std::vector<Update>& updates) {
  std::map<std::string, std::vector<const Update*>> by_own_path;
  for (const Update& update : updates) {
    if (update.target == nullptr) by_own_path[own_path(update.module.path)].push_back(&update);
  }
  std::set<std::string_view> telling;
  for (const auto& [path, namesakes] : by_own_path) {
    std::set<const Operand*> adapters;
    std::set<Component> parts;
    for (const Update* update : namesakes) {
      adapters.insert(update->operand);
      const Component part = unwrap(update->module.path).component;
      if (part != Component::any) parts.insert(part == Component::transformer ? Component::denoiser : part);
    }
    if (adapters.size() == namesakes.size() && parts.size() <= 1) continue;
    for (const Update* update : namesakes) telling.insert(wrappers_of(update->module.path));
  }
  return telling;
}

std::string parameter_of(const Update& update, const Base& base, const std::set<std::string_view>& telling) {
  if (update.target != nullptr) {
    if (!update.target->weight) return update.target->path + ".weight";
    const Place& place = base.places()[*update.target->weight];
    return place.kind == Place::Kind::stored ? std::string{base.checkpoint().tensor(*place.source).name} : place.name;
  }
  const std::string_view prefix = wrappers_of(update.module.path);
  return concat(telling.contains(prefix) ? prefix : std::string_view{}, own_path(update.module.path), ".weight");
}

Value describe(const Update& update, std::int64_t adapter, const std::string& parameter, Catalog& catalog) {
  const Module& module = update.module;
  if (update.has(Role::magnitude) && update.has_column_magnitudes() != update.is_transposed) {
    throw Error(Errc::unsupported,
                concat("adapter ", quote(update.operand->name), " has mlx-lm's DoRA for the embedding ",
                       quote(module.path), ", whose magnitudes an entry cannot describe"),
                "fold the adapter instead");
  }
  Value entry = Value::dict();
  entry.append("parameter", Value::string(parameter));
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
    if (module.is_mlx && (role == Role::a || role == Role::b)) {
      View{catalog, update.operand->checkpoint, *module[role]}.permute({1, 0}).add_as(name);
    } else {
      catalog.copy_tensor(update.operand->checkpoint, *module[role], name);
    }
    entry.append(key, Value::tensor(name));
  }
  return entry;
}

class Entries final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    const Match matched = match(input, Purpose::read, catalog);
    const Base& base = *matched.base;
    const std::vector<Update>& updates = matched.updates;
    require_fit(updates, base);
    const std::set<std::string_view> telling = telling_wrappers(updates);
    std::multimap<std::size_t, const Update*> in_base_order;
    for (const Update& update : updates) {
      const Target* target = update.target;
      in_base_order.emplace(target == nullptr ? 0 : target->first_place(), &update);
    }
    Value entries = Value::list();
    for (const auto& [place, update] : in_base_order) {
      entries.items.push_back(
          describe(*update, update->operand - input.operands.data(), parameter_of(*update, base, telling), catalog));
    }
    catalog.set_tree(entries);
    const Value metadata = input.checkpoint.metadata();
    // From the end, since each removal moves the later entries.
    for (std::size_t entry = metadata.entry_count(); entry-- > 0;) catalog.remove_metadata(metadata.key_at(entry).text);
    return true;
  }

  const char* operand_files() const override { return weight_file_names(); }
};

}  // namespace
}  // namespace ferry::lora

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "lora-entries",
                        .summary = "Lists what LoRA adapters do to each parameter",
                        .priority = 100,
                        .options = {ferry::lora::unmatched_option, ferry::lora::alpha_option},
                        .flags = FERRY_EXTENSION_ON_REQUEST},
                       std::make_shared<ferry::lora::Entries>());
}
