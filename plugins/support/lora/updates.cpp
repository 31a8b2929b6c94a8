#include "lora/updates.hpp"

#include <set>

#include "lora/orientation.hpp"
#include "lora/trained_class.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

constexpr std::size_t most_listed = 8;
constexpr std::string_view no_match = "with no match in the base";
constexpr std::string_view only_foldable = "for stacked experts, which an entry cannot describe";
constexpr std::array weight_roles{Role::a,      Role::b,    Role::alpha, Role::magnitude,
                                  Role::b_bias, Role::diff, Role::weight};
constexpr std::array bias_roles{Role::b_bias, Role::diff_b, Role::bias};

/// The innermost module of a tensor's name: "q_proj" of "layers.0.q_proj.weight".
std::string_view layer_name(std::string_view tensor) { return models::leaf_of(tensor.substr(0, tensor.rfind('.'))); }

/// Matches one adapter.
class Matcher {
 public:
  Matcher(Adapter& adapter, Base& base, Purpose purpose, const Session& session)
      : adapter_(adapter), base_(base), purpose_(purpose), session_(session), has_loaded_paths_(has_loaded_paths()) {}

  std::vector<Update> run() && {
    for (Module& module : adapter_.modules) {
      if (purpose_ == Purpose::read && !module.parameter.empty() && module.parameter != "weight")
        adapter_.leave_out(module, std::string{only_foldable});
      const Target* target = base_.checkpoint().size() == 0 || module.is_empty() ? nullptr : place(module);
      if (module.is_empty()) continue;
      if (target != nullptr) require_untaken(*target, module);
      updates_.push_back({adapter_.operand, module, target, adapter_.trained_model.predicts_tokens(),
                          adapter_.follows_experts_orientation});
    }
    report_left_out();
    require_alpha();
    report_lack_of_updates();
    report_other_prefix();
    orient(updates_, base_);
    return std::move(updates_);
  }

 private:
  std::string adapter_name() const { return "adapter " + quote(adapter_.operand->name); }
  Tower tower_for(std::string_view path) const { return tower_of(path, adapter_.trained_model.class_name); }

  /// PEFT saves the paths of the model in memory. They differ from the file's if transformers renames on loading,
  /// which its older versions did not. One name can occur in both sets, so the adapter as a whole says which it uses.
  bool has_loaded_paths() const {
    std::size_t loaded = 0;
    std::size_t stored = 0;
    for (const Module& module : adapter_.modules) {
      loaded += base_.find_loaded(module.path) != nullptr ? 1 : 0;
      stored += base_.targets().contains(module.path) ? 1 : 0;
    }
    return loaded >= stored;
  }

  const Target* find(std::string_view path) const {
    const Target* loaded = base_.find_loaded(path);
    if (loaded != nullptr && are_other_towers(loaded->tower, tower_for(path))) return nullptr;
    if (loaded != nullptr && has_loaded_paths_) return loaded;
    const Target* stored = base_.find_stored(path, tower_for(path));
    return stored != nullptr ? stored : loaded;
  }

  /// Leaves out what the base has no place for.
  const Target* place(Module& module) {
    const Target* target = find(module.path);
    if (target == nullptr && is_new_head(module, base_)) {
      module.is_task_head = true;
      return &base_.add_module(module.path, module[Role::bias].has_value());
    }
    if (target == nullptr || !target->weight) {
      if (module[Role::a] && find(module.path + ".qweight") != nullptr) {
        throw Error(Errc::unsupported, concat("the base's module ", quote(module.path), " is quantised by GPTQ or AWQ"),
                    "fold into the unquantised model");
      }
      for (const Role role : weight_roles) adapter_.leave_out(module, role, std::string{no_match});
    } else if (is_rearranged_in_place(*target->weight)) {
      adapter_.leave_out(module, "for a weight that transformers rearranges on loading");
    } else if (is_open_clip_projection(*target, base_) && unwrap(module.path).is_flat) {
      adapter_.leave_out(module, Role::diff, "for a weight that the base stores transposed");
    }
    if (target == nullptr || !target->bias) {
      for (const Role role : bias_roles) adapter_.leave_out(module, role, std::string{no_match});
    }
    return target;
  }

  /// The name of such a weight does not tell whether an adapter was trained on its stored or its loaded layout.
  bool is_rearranged_in_place(std::size_t place) const {
    const std::string name = base_.name_in_model(place);
    return base_.model().is_converted(name) && layer_name(base_.model().loaded_name(name)) == layer_name(name);
  }

  void require_untaken(const Target& target, const Module& module) {
    const bool is_to_weight =
        std::any_of(weight_roles.begin(), weight_roles.end(), [&](Role role) { return module[role].has_value(); });
    const auto [entry, is_new] = taken_.try_emplace(is_to_weight ? *target.weight : *target.bias, module.path);
    if (is_new) return;
    const bool is_of_pipeline = unwrap(module.path).component != unwrap(entry->second).component;
    throw Error(
        Errc::invalid_argument,
        concat("the modules ", quote(entry->second), " and ", quote(module.path), " both match ", quote(target.path)),
        is_of_pipeline && target.component == Component::any
            ? "fold into the whole pipeline, or say which part the base is, as with --add-prefix text_encoder."
            : "check that the adapter was made for this base");
  }

  /// Whether all that is left out is for parts of which the base has none, as a text encoder's pairs are for a UNet.
  /// Only then is the result of skipping it the model that was trained.
  bool is_rest_for_other_parts() const {
    const auto part_of = [this](std::string_view path) { return std::pair{unwrap(path).component, tower_for(path)}; };
    std::set<std::pair<Component, Tower>> matched;
    for (const Update& update : updates_) matched.insert(part_of(update.module.path));
    for (const auto& [path, target] : base_.targets()) matched.emplace(target.component, target.tower);
    for (const auto& [reason, tensors] : adapter_.left_out) {
      for (const LeftOut& one : tensors) {
        const auto part = part_of(one.module);
        const bool names_part = part.first != Component::any || part.second != Tower::unknown;
        if (reason != no_match || !names_part || matched.contains(part)) return false;
      }
    }
    return !updates_.empty();
  }

  void report_left_out() const {
    if (adapter_.left_out.empty()) return;
    std::string list;
    for (const auto& [reason, tensors] : adapter_.left_out) {
      std::vector<std::string_view> names;
      for (const LeftOut& one : tensors) names.push_back(one.tensor);
      list += concat(list.empty() ? "" : "; ", count_of(names.size(), "tensor"), ' ', reason, ": ",
                     quote_some(names, most_listed));
    }
    if (session_.option(unmatched_option.name) == "skip")
      return session_.warn(concat(adapter_name(), ": skipped ", list));
    throw Error(Errc::invalid_argument, "it has " + list,
                is_rest_for_other_parts()
                    ? "they are for a part that this base lacks; use the whole model, or pass --skip-unmatched to "
                      "leave that part's trained weights out"
                : adapter_.left_out.contains(std::string{no_match})
                    ? "check that the adapter was made for this base, with its layers named and fused alike"
                : adapter_.left_out.contains(std::string{only_foldable}) ? "fold the adapter instead"
                                                                         : "merge it with the library that trained it");
  }

  void require_alpha() const {
    const auto has_source = [this](AlphaSource source) {
      return std::any_of(updates_.begin(), updates_.end(),
                         [source](const Update& one) { return one.has(Role::a) && one.module.alpha_source == source; });
    };
    if (has_source(AlphaSource::option)) session_.note(adapter_name() + " takes its alpha from 'lora-alpha'");
    if (!has_source(AlphaSource::unknown)) return;
    throw Error(Errc::not_found,
                adapter_.has_foreign_config
                    ? "its alpha is unknown, since its config gives another rank and so belongs to another adapter"
                    : "its alpha is unknown: it is not in the header, and no 'adapter_config.json' goes with it",
                concat("put the config that it was trained with beside it, or ",
                       purpose_ == Purpose::fold ? "pass -o lora-alpha=NUMBER"
                                                 : "make a copy with ferry convert --metadata lora_alpha=NUMBER"));
  }

  void report_lack_of_updates() const {
    const auto adds = [](const Update& one) {
      return one.has(Role::a) || one.has(Role::diff) || one.has(Role::diff_b);
    };
    if (std::any_of(updates_.begin(), updates_.end(), adds)) return;
    session_.warn(concat(
        adapter_name(),
        updates_.empty()
            ? " changes nothing"
            : " has no low-rank pair or diff and only replaces weights; check that it is an adapter and not a model"));
  }

  void report_other_prefix() const {
    for (const Update& update : updates_) {
      if (update.target == nullptr) continue;
      const Unwrapped given = unwrap(update.module.path);
      if (given.is_flat || given.stages.back() == unwrap(update.target->path).stages.back()) continue;
      return session_.note(concat(adapter_name(), " has another prefix than the base: ", quote(update.module.path),
                                  " was matched to ", quote(update.target->path)));
    }
  }

  Adapter& adapter_;
  Base& base_;
  Purpose purpose_;
  const Session& session_;
  bool has_loaded_paths_;
  std::vector<Update> updates_;
  std::unordered_map<std::size_t, std::string_view> taken_;  ///< The module that changes each place.
};

}  // namespace

Match match(const TransformInput& input, Purpose purpose, const Session& session) {
  std::vector<Adapter> adapters;
  for (const Operand& operand : input.operands) {
    if (operand.strength == 0) continue;
    within([&] { return "adapter " + quote(operand.name); }, [&] { adapters.emplace_back(operand, session); });
  }
  Match made{base_as_trained(input.checkpoint, adapters, session), {}};
  for (Adapter& adapter : adapters) {
    std::vector<Update> more = within([&] { return "adapter " + quote(adapter.operand->name); },
                                      [&] {
                                        return Matcher{adapter, *made.base, purpose, session}.run();
                                      });
    made.updates.insert(made.updates.end(), std::move_iterator{more.begin()}, std::move_iterator{more.end()});
  }
  const auto uses_option = [](const Update& one) { return one.module.alpha_source == AlphaSource::option; };
  if (session.option(alpha_option.name) && std::none_of(made.updates.begin(), made.updates.end(), uses_option))
    session.warn("'lora-alpha' was not used, since each adapter states its own alpha; a strength would scale that");
  return made;
}

}  // namespace ferry::lora
