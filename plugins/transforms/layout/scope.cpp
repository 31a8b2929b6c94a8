#include "scope.hpp"

#include "ferry/tree.hpp"

namespace ferry::layout {
namespace {

constexpr std::size_t most_nested_sizes = 32;
/// A trainer's settings lie at the top of its tree, or in an item or two that wrap them.
constexpr int deepest_settings = 4;

/// Goes through dicts and the attributes of objects. Null if there is nothing at that dotted path.
const Value* value_at_path(const Value& root, std::string_view path) {
  const Value* node = &root;
  for (const std::string_view key : split(path, '.')) {
    node = (node->is(Value::Kind::object) ? node->state() : *node).find(key);
    if (node == nullptr) break;
  }
  return node;
}

const Value* search_for_path(const Value& node, std::string_view path, int depth) {
  const Value* found = value_at_path(node, path);
  for (auto item = node.items.begin(); found == nullptr && depth > 0 && item != node.items.end(); ++item)
    found = search_for_path(*item, path, depth - 1);
  return found;
}

const std::string& name_argument(const Value& value) {
  if (!value.is(Value::Kind::string)) malformed("a name must be in single quotes");
  return value.text;
}

}  // namespace

Value Scope::variable(const std::string& name) const {
  const auto size = map_.sizes.find(name);
  if (size == map_.sizes.end() || sizes_in_progress_.contains(name)) {
    const Value* given = in_config(name);
    return given != nullptr ? *given : Value{};
  }
  if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
  if (sizes_in_progress_.size() == most_nested_sizes)
    throw Error(Errc::limit, concat("sizes may use one another ", most_nested_sizes, " deep"));
  sizes_in_progress_.insert(name);
  Value value = size->second.evaluate(*this);
  sizes_in_progress_.erase(name);
  // Lists of lists could double in size with each name.
  if (std::any_of(value.items.begin(), value.items.end(), [](const Value& item) { return !item.items.empty(); }))
    malformed("the size ", quote(name), " is a list of lists");
  return sizes_[name] = std::move(value);
}

Value Scope::ask(std::string_view function, const std::vector<Value>& arguments) const {
  const std::string name = LoopScope{*this}.pattern(name_argument(arguments.front())).fill({});
  if (function == "saved") return saved(name);
  if (function == "has_file") return Value::boolean(input_.companion(name).has_value());
  if (function == "given") return Value::boolean(in_config(name) != nullptr);
  if (function == "values") {
    if (!weights_.contains(name)) return {};
    Value list = Value::list();
    for (const float value : weights_.values(name)) list.items.push_back(Value::real(value));
    return list;
  }
  if (function == "same") {
    const std::string& other = name_argument(arguments.back());
    return Value::boolean(weights_.contains(name) && weights_.contains(other) && weights_.are_same(name, other));
  }
  if (function == "shape") {
    const Value& axis = arguments.back();
    const bool is_there =
        weights_.contains(name) && axis.is(Value::Kind::integer) && axis.bits < weights_.shape(name).size();
    return is_there ? Value::integer(std::int64_t(weights_.shape(name)[axis.bits])) : Value{};
  }
  const NamePattern pattern{name, [](const std::string&) { return std::nullopt; }};
  if (function == "has" && pattern.placeholders().empty()) return Value::boolean(weights_.contains(name));
  // In a question, a leading star may also stand for nothing.
  if (function == "has" && name.starts_with('*') && weights_.contains(name.substr(1))) return Value::boolean(true);
  std::int64_t count = 0;
  std::optional<std::int64_t> least;
  for (const std::string_view one : weights_.names()) {
    const auto bindings = pattern.match(one);
    if (!bindings) continue;
    ++count;
    for (const auto& [placeholder, text] : *bindings) {
      if (const auto number = parse_number<std::int64_t>(text)) least = std::min(*number, least.value_or(*number));
    }
  }
  if (function == "least") return least ? Value::integer(*least) : Value{};
  return function == "has" ? Value::boolean(count > 0) : Value::integer(count);
}

const Value* Scope::in_config(std::string_view key) const {
  const Value* nested = map_.nested_config.empty() ? nullptr : config_.find(map_.nested_config);
  if (const Value* found = nested == nullptr ? nullptr : value_at_path(*nested, key)) return found;
  // GGUF's keys have dots, and are not nested.
  const Value* whole = config_.find(key);
  return whole != nullptr ? whole : value_at_path(config_, key);
}

Value Scope::saved(std::string_view path) const {
  if (!tree_) tree_ = input_.tree();
  const Value* found = search_for_path(*tree_, path, deepest_settings);
  return found != nullptr ? *found : Value{};
}

std::vector<LoopScope> Scope::turns_of(const std::optional<Loop>& loop) const {
  const LoopScope plain{*this};
  if (!loop || !loop->count) return {plain};
  const std::uint64_t count = loop->count->evaluate_size(*this);
  if (count > most_rules) throw Error(Errc::limit, concat("a loop may have ", most_rules, " turns"));
  std::vector<LoopScope> turns;
  turns.reserve(count);
  for (std::uint64_t turn = 0; turn < count; ++turn)
    turns.push_back(plain.with(loop->variable, Value::integer(std::int64_t(turn))));
  return turns;
}

std::optional<std::string> Scope::complaint_of(const Requirement& requirement) const {
  for (const LoopScope& turn : turns_of(requirement.loop)) {
    if (is_true(requirement.condition.evaluate(turn))) continue;
    return printable(requirement.complaint) +
           (requirement.subject ? ' ' + quote(key_text(requirement.subject->evaluate(turn))) : "");
  }
  return std::nullopt;
}

void Scope::require(const std::vector<Requirement>& requirements, const std::string& hint) const {
  for (const Requirement& requirement : requirements) {
    if (const auto complaint = complaint_of(requirement)) throw Error(Errc::unsupported, *complaint, hint);
  }
}

std::vector<std::pair<std::string, Value>> Scope::values_of(const Assignments& assignments) const {
  std::vector<std::pair<std::string, Value>> values;
  for (const auto& [marked_key, expression] : assignments) {
    const std::string_view key = unmarked(marked_key);
    Value value = key == marked_key ? expression.evaluate_known(*this) : expression.evaluate(*this);
    if (!value.is(Value::Kind::null) || marked_key.ends_with("??")) values.emplace_back(key, std::move(value));
  }
  return values;
}

LoopScope LoopScope::with(const std::string& name, Value value) const {
  LoopScope inner = *this;
  inner.variables_[name] = std::move(value);
  return inner;
}

Value LoopScope::variable(const std::string& name) const {
  const auto own = variables_.find(name);
  return own != variables_.end() ? own->second : outer_->variable(name);
}

Value LoopScope::ask(std::string_view function, const std::vector<Value>& arguments) const {
  std::vector<Value> filled = arguments;
  for (Value& argument : filled) {
    if (argument.is(Value::Kind::string)) argument.text = pattern(argument.text).fill({});
  }
  return outer_->ask(function, filled);
}

NamePattern LoopScope::pattern(std::string_view text) const {
  return {text, [this](const std::string& reference) -> std::optional<std::string> {
            const bool is_name = reference.find_first_of(" +-*/%(") == std::string::npos;
            if (is_name && !variables_.contains(reference) && !outer_->has_size(reference)) return std::nullopt;
            return key_text(Expression{reference}.evaluate_known(*this));
          }};
}

}  // namespace ferry::layout
