#include "map_moves.hpp"

#include "actions.hpp"

namespace ferry::layout {
namespace {

/// A rule for one turn of its loops, with all that its groups add.
struct FlatRule {
  const Rule* written;
  LoopScope scope;
  Sides<std::vector<NamePattern>> patterns;
  std::vector<const Action*> actions;
  Sides<std::set<std::string>> stacked = {};  ///< The placeholders that only this side has.
};

std::set<std::string> placeholders_of(const std::vector<NamePattern>& side) {
  std::set<std::string> first = side.front().placeholders();
  for (const NamePattern& pattern : side) {
    if (pattern.placeholders() != first) malformed("the names on one side of a rule must have the same placeholders");
  }
  return first;
}

/// Follows the placeholders through the operations, which must lead from those of one side to those of the other.
void check_placeholders(FlatRule& rule) {
  std::set<std::string> held = placeholders_of(rule.patterns.from);
  for (const Action* action : rule.actions) {
    const std::string& name = action->placeholder;
    if (name.empty()) continue;
    const bool stacks = action->name == "stack";
    if (stacks ? held.erase(name) == 0 : !held.insert(name).second)
      malformed(quote(action->name), " goes over $", printable(name), ", which must be in '", stacks ? "from" : "to",
                "' alone");
    if ((stacks ? rule.stacked.to : rule.stacked.from).erase(name) == 0)
      (stacks ? rule.stacked.from : rule.stacked.to).insert(name);
  }
  const std::set<std::string> wanted = placeholders_of(rule.patterns.to);
  std::vector<std::string> odd;
  std::set_symmetric_difference(held.begin(), held.end(), wanted.begin(), wanted.end(), std::back_inserter(odd));
  if (odd.empty()) return;
  throw Error(Errc::malformed, concat("the placeholder ", quote(odd.front()), " is on only one side of the rule"),
              "put it on both, or go over it with 'stack' or 'unstack'");
}

class Flattener {
 public:
  /// What the groups around a rule add to it.
  struct Around {
    LoopScope scope;
    Sides<std::string> prefixes = {};
    std::vector<const Action*> actions = {};
  };

  void add(const Rule& rule, const Around& around, std::size_t loop = 0) {
    if (++steps_ > 10 * most_rules || rules.size() > most_rules)
      throw Error(Errc::limit, concat("with its loops the map has more than ", most_rules, " rules"));
    if (loop == rule.loops.size()) return add_once(rule, around);
    const auto& [variable, words, count] = rule.loops[loop];
    const std::uint64_t turns =
        count ? at(rule, [&, &size = *count] { return size.evaluate_size(around.scope); }) : words.size();
    for (std::uint64_t turn = 0; turn < turns; ++turn) {
      const auto number = words.empty() ? std::int64_t(turn) : parse_number<std::int64_t>(words[turn]);
      const Value value = number ? Value::integer(*number) : Value::string(words[turn]);
      add(rule, {around.scope.with(variable, value), around.prefixes, around.actions}, loop + 1);
    }
  }

  std::vector<FlatRule> rules;

 private:
  template <class Work>
  static std::invoke_result_t<Work> at(const Rule& rule, const Work& work) {
    return within([&rule] { return rule.place; }, work);
  }

  void add_once(const Rule& rule, Around around) {
    if (rule.condition && !at(rule, [&] { return is_true(rule.condition->evaluate(around.scope)); })) return;
    around.prefixes.from += rule.prefixes.from;
    around.prefixes.to += rule.prefixes.to;
    for (auto action = rule.actions.rbegin(); action != rule.actions.rend(); ++action)
      around.actions.insert(around.actions.begin(), &*action);
    for (const Rule& inner : rule.rules) add(inner, around);
    if (rule.kind == Rule::Kind::group) return;
    at(rule, [&] {
      FlatRule flat{&rule, around.scope, {}, around.actions};
      for (const std::string& name : rule.names.from)
        flat.patterns.from.push_back(around.scope.pattern(around.prefixes.from + name));
      for (const std::string& name : rule.names.to)
        flat.patterns.to.push_back(around.scope.pattern(around.prefixes.to + name));
      if (rule.kind == Rule::Kind::move) check_placeholders(flat);
      rules.push_back(std::move(flat));
    });
  }

  std::size_t steps_ = 0;
};

Bindings with_numbers(Bindings bindings, const Numbers& numbers) {
  for (const auto& [placeholder, number] : numbers) bindings[placeholder] = concat(number);
  return bindings;
}

class Matcher {
 public:
  Matcher(std::vector<FlatRule> rules, Direction direction, const Weights& weights, Catalog& catalog)
      : rules_(std::move(rules)), direction_(direction), weights_(weights), catalog_(catalog) {}

  /// Returns false if no rule matches.
  bool take(const std::string& name) {
    for (const FlatRule& rule : rules_) {
      const std::vector<NamePattern>& patterns = rule.patterns.input(direction_);
      for (std::size_t part = 0; part < patterns.size(); ++part) {
        auto bindings = patterns[part].match(name);
        const auto numbers = bindings ? take_numbers(rule, *bindings) : std::nullopt;
        if (!numbers) continue;
        std::vector<std::string>& names = uses_[{&rule, std::move(*bindings)}][*numbers];
        names.resize(patterns.size());
        names[part] = name;
        return true;
      }
    }
    return false;
  }

  std::vector<std::string> names_of_idle_rules() const {
    std::vector<std::string> names;
    for (const FlatRule& rule : rules_) {
      const auto use = uses_.lower_bound({&rule, {}});
      if (rule.written->kind == Rule::Kind::move && (use == uses_.end() || use->first.first != &rule))
        names.push_back(rule.patterns.input(direction_).front().fill({}));
    }
    return names;
  }

  std::vector<Move> moves() {
    std::vector<Move> made;
    std::map<const FlatRule*, std::vector<Operation>> operations;
    for (auto& [use, inputs] : uses_) {
      const FlatRule& rule = *use.first;
      Move& move = made.emplace_back(Move{std::move(inputs), {}, {}, rule.written->place});
      const std::string& name = some_input(move);
      within([&] { return concat(move.place, ": tensor ", quote(name)); },
             [&, &bindings = use.second] {
               require_all_inputs(rule, bindings, move);
               if (rule.written->kind == Rule::Kind::drop_zeros) require_zeros(name);
               if (rule.written->kind != Rule::Kind::move) return;
               if (!operations.contains(&rule)) operations[&rule] = operations_of(rule);
               move.operations = operations[&rule];
               move.outputs = [patterns = rule.patterns.output(direction_), bindings](const Numbers& numbers) {
                 const Bindings all = with_numbers(bindings, numbers);
                 std::vector<std::string> names;
                 names.reserve(patterns.size());
                 for (const NamePattern& pattern : patterns) names.push_back(pattern.fill(all));
                 return names;
               };
             });
    }
    return made;
  }

 private:
  /// Moves the placeholders that will be stacked out of the bindings. None if one of them is no plain number.
  std::optional<Numbers> take_numbers(const FlatRule& rule, Bindings& bindings) const {
    Numbers numbers;
    for (const std::string& placeholder : rule.stacked.input(direction_)) {
      const std::string text = bindings.extract(placeholder).mapped();
      const auto number = parse_number<std::uint64_t>(text);
      if (!number || concat(*number) != text) return std::nullopt;
      numbers[placeholder] = *number;
    }
    return numbers;
  }

  static const std::string& some_input(const Move& move) {
    const std::vector<std::string>& names = move.inputs.begin()->second;
    return *std::find_if(names.begin(), names.end(), [](const std::string& name) { return !name.empty(); });
  }

  void require_all_inputs(const FlatRule& rule, const Bindings& bindings, const Move& move) const {
    for (const auto& [numbers, names] : move.inputs) {
      const auto gap = std::find(names.begin(), names.end(), "");
      if (gap == names.end()) continue;
      const std::string wanted =
          rule.patterns.input(direction_)[std::size_t(gap - names.begin())].fill(with_numbers(bindings, numbers));
      throw Error(Errc::not_found,
                  concat("it goes with ", quote(wanted),
                         weights_.contains(wanted) ? ", which an earlier rule takes" : ", which is missing"));
    }
  }

  void require_zeros(const std::string& name) const {
    if (weights_.is_all_zeros(name)) return;
    throw Error(
        Errc::unsupported,
        "the other layout has no place for it, and it is not all zeros, so the model would compute something else",
        "to do without it all the same, leave it out with --exclude");
  }

  std::vector<Operation> operations_of(const FlatRule& rule) const {
    const std::size_t part_count = std::max(rule.patterns.from.size(), rule.patterns.to.size());
    std::vector<Operation> operations;
    for (const Action* action : rule.actions) {
      const Operation operation = operation_for(*action, part_count, rule.scope, catalog_);
      if (direction_ == Direction::forward) {
        operations.push_back(operation);
      } else {
        operations.insert(operations.begin(), inverse(operation));
      }
    }
    return operations;
  }

  std::vector<FlatRule> rules_;
  Direction direction_;
  const Weights& weights_;
  Catalog& catalog_;
  std::map<std::pair<const FlatRule*, Bindings>, std::map<Numbers, std::vector<std::string>>> uses_;
};

}  // namespace

Matched match_rules(const Map& map, Direction direction, const Scope& scope, const Weights& weights, Catalog& catalog) {
  Flattener flattener;
  for (const Rule& rule : map.rules) flattener.add(rule, {LoopScope{scope}});
  Matcher matcher{std::move(flattener.rules), direction, weights, catalog};
  Matched matched;
  for (const std::string_view one : weights.names()) {
    if (std::string name{one}; !matcher.take(name)) matched.unmatched.push_back(std::move(name));
  }
  if (map.is_complete) matched.missing = matcher.names_of_idle_rules();
  matched.moves = matcher.moves();
  return matched;
}

}  // namespace ferry::layout
