#include "lora/updates.hpp"

namespace ferry::lora {
namespace {

constexpr std::size_t most_listed = 8;

bool is_empty(const Module& module) {
  return std::none_of(module.tensors.begin(), module.tensors.end(), [](const auto& one) { return one.has_value(); });
}

/// Leaves out what the base has no place for.
const Target* place(Adapter& adapter, Module& module, const Base& base) {
  const std::string reason = "with no match in the base";
  const Target* target = base.find(module.path);
  if (target == nullptr || !target->weight) {
    if (module[Role::a] && base.find(module.path + ".qweight") != nullptr) {
      throw Error(Errc::unsupported, concat("the base's module ", quote(module.path), " is quantised by GPTQ or AWQ"),
                  "fold into the unquantised model");
    }
    for (const Role role : {Role::a, Role::b, Role::alpha, Role::magnitude, Role::b_bias, Role::diff, Role::weight})
      adapter.leave_out(module, role, reason);
  }
  if (target == nullptr || !target->bias) {
    for (const Role role : {Role::b_bias, Role::diff_b, Role::bias}) adapter.leave_out(module, role, reason);
  }
  return target;
}

/// Whether a pair's shapes fit its weight only as [in, out], or only as [out, in]. None if they do not tell.
std::optional<bool> transposed_by_shape(const Update& update, const Base& base) {
  if (update.target == nullptr) return std::nullopt;
  const ShapeView weight = base.checkpoint().tensor(*update.target->weight).shape;
  if (weight.size() != 2) return false;
  const std::uint64_t in = update.tensor(Role::a).shape[1];
  const std::uint64_t out = update.tensor(Role::b).shape[0];
  if (weight[0] == weight[1] && in == out) return std::nullopt;
  return weight[0] == in && weight[1] == out && weight[1] != in;
}

/// PEFT decides by each module's class, and saves `fan_in_fan_out` as its last module left it. So the flag settles
/// only square weights, and is not the only sign for them.
void orient(std::span<Update> updates, const Base& base) {
  const auto is_linear = [](const Update& update) { return update.has(Role::a) && !update.module.is_embedding; };
  const bool is_like_gpt2 =
      base.is_fan_in_fan_out() || std::any_of(updates.begin(), updates.end(), [&](const Update& update) {
        const std::string& path = update.module.path;
        return is_linear(update) && (path.ends_with("c_attn") || path.ends_with("c_fc") || path.ends_with("c_proj")) &&
               transposed_by_shape(update, base) == true;
      });
  for (Update& update : updates) {
    const bool may_be = is_like_gpt2 || update.module.is_fan_in_fan_out;
    const bool is_head = update.target != nullptr && update.target == base.head();
    update.is_transposed = is_linear(update) ? may_be && !is_head && transposed_by_shape(update, base).value_or(true)
                                             : update.module.is_embedding;
  }
}

/// A match that needed more than the known wrappers is a guess, which the user should see. Where the other side has a
/// wrapper in place of the extra name, as "text_model." for "vision_model.", the two may well be different parts.
void report_loose_match(const std::vector<Update>& updates, const Session& session) {
  std::string note;
  for (const Update& update : updates) {
    if (update.target == nullptr) continue;
    const Unwrapped given = unwrap(update.module.path);
    const Unwrapped found = unwrap(update.target->path);
    if (given.is_flat || given.stages.back() == found.stages.back()) continue;
    const std::string text = concat("adapter ", quote(update.operand->name),
                                    " has another prefix than the base: ", quote(update.module.path),
                                    " was matched to ", quote(update.target->path));
    const Unwrapped& shorter = given.stages.back().size() < found.stages.back().size() ? given : found;
    if (shorter.stages.size() > 1 || (&shorter == &found && update.target->component != Component::any))
      return session.warn(text + "; if these are different parts of a model, the result is wrong");
    if (note.empty()) note = text;
  }
  if (!note.empty()) session.note(note);
}

void report_lack_of_updates(const std::vector<Update>& updates, const Operand& operand, const Session& session) {
  const auto adds = [](const Update& one) { return one.has(Role::a) || one.has(Role::diff) || one.has(Role::diff_b); };
  if (std::any_of(updates.begin(), updates.end(), adds)) return;
  session.warn(concat(
      "adapter ", quote(operand.name),
      updates.empty()
          ? " changes nothing"
          : " has no low-rank pair or diff and only replaces weights; check that it is an adapter and not a model"));
}

void report_left_out(const Adapter& adapter, const Session& session) {
  if (adapter.left_out.empty()) return;
  std::string list;
  for (const auto& [reason, names] : adapter.left_out) {
    list += concat(list.empty() ? "" : "; ", count_of(names.size(), "tensor"), ' ', reason, ": ",
                   quote_some(names, most_listed));
  }
  if (session.option(unmatched_option.name) != "skip") {
    throw Error(Errc::invalid_argument, "it has " + list,
                "check that the adapter was made for this base, or pass --skip-unmatched to use the rest of it");
  }
  session.warn(concat("adapter ", quote(adapter.operand.name), ": skipped ", list));
}

std::vector<Update> match_one(const Operand& operand, const Base& base, const Session& session) {
  Adapter adapter{operand, session};
  std::vector<Update> updates;
  std::unordered_map<const Target*, std::string_view> taken;
  for (Module& module : adapter.modules) {
    const Target* target = base.checkpoint().size() == 0 || is_empty(module) ? nullptr : place(adapter, module, base);
    if (is_empty(module)) continue;
    if (target != nullptr && !taken.try_emplace(target, module.path).second) {
      throw Error(Errc::invalid_argument,
                  concat("the modules ", quote(taken[target]), " and ", quote(module.path), " both match ",
                         quote(target->path)),
                  "say which part of the pipeline the base is, as with --add-prefix text_encoder.");
    }
    updates.push_back({&operand, module, target});
  }
  report_left_out(adapter, session);
  report_lack_of_updates(updates, operand, session);
  report_loose_match(updates, session);
  orient(updates, base);
  return updates;
}

}  // namespace

std::vector<Update> match(const std::vector<Operand>& operands, const Base& base, const Session& session) {
  std::vector<Update> updates;
  for (const Operand& operand : operands) {
    if (operand.strength == 0) continue;
    std::vector<Update> more =
        within([&] { return "adapter " + quote(operand.name); }, [&] { return match_one(operand, base, session); });
    updates.insert(updates.end(), std::move_iterator{more.begin()}, std::move_iterator{more.end()});
  }
  return updates;
}

}  // namespace ferry::lora
