#include "actions.hpp"

#include "arithmetic.hpp"
#include "ferry/spelling.hpp"

namespace ferry::layout {
namespace {

/// An action's arguments, worked out as they are asked for.
class Arguments {
 public:
  Arguments(const Action& action, std::size_t parts, const Names& names, Catalog& to_describe, bool undoes)
      : placeholder(action.placeholder),
        part_count(parts),
        catalog(to_describe),
        is_inverse(undoes),
        action_(action),
        names_(names) {}

  bool has(std::string_view key) const { return action_.arguments.contains(key); }

  Shape sizes(std::string_view key) const {
    Shape values;
    for (const Expression& expression : action_.arguments.find(key)->second)
      values.push_back(expression.evaluate_size(names_));
    return values;
  }
  std::optional<std::uint64_t> size(std::string_view key) const {
    if (!has(key)) return std::nullopt;
    const Shape values = sizes(key);
    if (values.size() != 1) malformed(quote(key), " must be one number");
    return values.front();
  }
  std::size_t axis() const { return size("axis").value_or(0); }

  /// -1 leaves a size open. With `is_lenient`, so does one that the config does not give.
  OpenShape shape(std::string_view key, bool is_lenient = false) const {
    OpenShape values;
    for (const Expression& expression : action_.arguments.find(key)->second) {
      const Value value = expression.evaluate(names_);
      const bool is_open = value == Value::integer(-1) || (is_lenient && value.is(Value::Kind::null));
      values.push_back(is_open ? std::nullopt : std::optional{expression.evaluate_size(names_)});
    }
    return values;
  }

  const std::string& placeholder;
  std::size_t part_count;
  Catalog& catalog;
  bool is_inverse;

 private:
  const Action& action_;
  const Names& names_;
};

Operation make_join(const Arguments& given) {
  if (given.has("sizes") && given.has("shares")) malformed("give 'sizes' or 'shares', and not both");
  Division division{Shape(given.part_count, 1), !given.has("sizes"), given.size("groups").value_or(1)};
  if (given.has("sizes") || given.has("shares")) division.sizes = given.sizes(given.has("sizes") ? "sizes" : "shares");
  if (division.sizes.empty()) malformed("there are no sizes");
  return join(given.axis(), division);
}

Operation make_transpose(const Arguments& given) {
  const Shape axes = given.has("axes") ? given.sizes("axes") : Shape{0, 1};
  if (axes.size() != 2) malformed("'transpose' takes two axes");
  return transpose(axes[0], axes[1]);
}

Operation make_pad(const Arguments& given) {
  std::uint64_t fewer = given.size("from").value_or(0);
  std::uint64_t more = given.size("to").value_or(0);
  if (given.is_inverse) std::swap(fewer, more);
  return pad(fewer, more);
}

struct ActionKind {
  std::string_view name;
  std::string_view inverse_name;
  std::array<std::string_view, 4> keys;
  std::size_t required_count;
  Operation (*make)(const Arguments&);
};

constexpr auto action_kinds = std::to_array<ActionKind>({
    {"join", "split", {"sizes", "shares", "axis", "groups"}, 0, make_join},
    {"stack",
     "unstack",
     {"over", "axis", "count"},
     1,
     [](const Arguments& given) {
       return stack(given.placeholder, given.axis(), given.size("count"), given.catalog.limit(Limit::tensors));
     }},
    {"transpose", {}, {"axes", "part"}, 0, make_transpose},
    {"permute", {}, {"axes", "part"}, 1, [](const Arguments& given) { return permute(given.sizes("axes")); }},
    {"reshape",
     {},
     {"to", "from", "part"},
     2,
     [](const Arguments& given) { return reshape(given.shape("from"), given.shape("to")); }},
    {"unsqueeze",
     "squeeze",
     {"axes", "part"},
     1,
     [](const Arguments& given) { return unsqueeze(given.sizes("axes")); }},
    {"interleave",
     "deinterleave",
     {"groups", "axis", "part"},
     0,
     [](const Arguments& given) { return interleave(given.axis(), given.size("groups").value_or(1)); }},
    {"swap_halves", {}, {"axis", "part"}, 0, [](const Arguments& given) { return swap_halves(given.axis()); }},
    {"pad", "cut", {"to", "from", "part"}, 2, make_pad},
    {"add",
     "subtract",
     {"number", "part"},
     1,
     [](const Arguments& given) { return add(float(given.size("number").value_or(0)), given.catalog); }},
    {"expect", {}, {"shape", "part"}, 1, [](const Arguments& given) { return expect(given.shape("shape", true)); }},
});

const ActionKind& kind_named(std::string_view name) {
  std::vector<std::string> known;
  for (const ActionKind& kind : action_kinds) {
    for (const std::string_view one : {kind.name, kind.inverse_name}) {
      if (!one.empty() && known.emplace_back(one) == name) return kind;
    }
  }
  throw Error(Errc::malformed, "there is no operation " + quote(name), choice_hint(name, known));
}

}  // namespace

Signature signature_of(std::string_view name) {
  const ActionKind& kind = kind_named(name);
  return {{kind.keys.begin(), std::find(kind.keys.begin(), kind.keys.end(), "")}, kind.required_count};
}

Operation operation_for(const Action& action, std::size_t part_count, const Names& names, Catalog& catalog) {
  const ActionKind& kind = kind_named(action.name);
  const Arguments given{action, part_count, names, catalog, action.name == kind.inverse_name};
  const Operation operation = given.is_inverse ? inverse(kind.make(given)) : kind.make(given);
  const auto part = given.size("part");
  return part ? for_part(*part, operation) : operation;
}

}  // namespace ferry::layout
