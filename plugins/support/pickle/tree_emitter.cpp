#include "pickle/tree_emitter.hpp"

#include "ferry/tree.hpp"
#include "pickle/literals.hpp"

namespace ferry::pickle {
namespace {

constexpr std::size_t batch_size = 1000;

bool has_kinds(const Value& tuple, std::initializer_list<Value::Kind> kinds) {
  return std::equal(tuple.items.begin(), tuple.items.end(), kinds.begin(), kinds.end(),
                    [](const Value& item, Value::Kind kind) { return item.is(kind); });
}

bool has_string_keys(const Value& dict) {
  for (std::size_t at = 0; at < dict.entry_count(); ++at) {
    if (!dict.key_at(at).is(Value::Kind::string)) return false;
  }
  return dict.is(Value::Kind::dict);
}

}  // namespace

Value tree_or_dict(const CheckpointView& checkpoint) {
  Value tree = checkpoint.tree();
  if (!tree.is(Value::Kind::null)) return tree;
  tree = Value::dict();
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const std::string_view name = checkpoint.tensor(index).name;
    tree.append(name, Value::tensor(name));
  }
  return tree;
}

bool is_call_on(const Value& object, std::initializer_list<Value::Kind> kinds) {
  return object.state().is(Value::Kind::null) && object.contents().is(Value::Kind::null) &&
         object.arguments().is(Value::Kind::tuple) && has_kinds(object.arguments(), kinds);
}

bool TreeEmitter::knows_object(const Value& object) const {
  if (object.text == "builtins.complex") return is_call_on(object, {Value::Kind::real, Value::Kind::real});
  return object.text == "collections.OrderedDict" && object.arguments().items.empty() &&
         (object.state().is(Value::Kind::null) || has_string_keys(object.state())) &&
         !object.contents().is(Value::Kind::list);
}

void TreeEmitter::emit_tree(const Value& tree) {
  emit(tree);
  if (replaced_.empty()) return;
  session_.warn(concat("written as plain data, so that ", reader_,
                       " accepts them (--allow keeps a class): ", quote_some(replaced_, 8)));
}

void TreeEmitter::emit(const Value& value) {
  switch (value.kind) {
    case Value::Kind::null: return out_.none();
    case Value::Kind::boolean: return out_.boolean(value.bits != 0);
    case Value::Kind::integer: return out_.integer(value.as_integer());
    case Value::Kind::unsigned_integer:
      return out_.long_integer(std::string{reinterpret_cast<const char*>(&value.bits), 8} + '\0');
    case Value::Kind::big_integer: return emit_big_integer(value);
    case Value::Kind::real: return out_.real(value.as_real());
    case Value::Kind::string: return out_.string(value.text);
    case Value::Kind::bytes: return out_.bytes(value.text);
    case Value::Kind::tuple: return out_.tuple([&] { emit_each(value); });
    case Value::Kind::list: out_.op(Op::empty_list); return emit_contents(value);
    case Value::Kind::dict: out_.op(Op::empty_dict); return emit_contents(value);
    case Value::Kind::set: return emit_set(value);
    case Value::Kind::tensor: return within_tensor(value.text, [&] { emit_tensor(value); });
    case Value::Kind::symbol: return emit_symbol(value.text);
    case Value::Kind::object: return emit_object(value);
  }
}

void TreeEmitter::emit_each(const Value& container) {
  for (const Value& item : container.items) emit(item);
}

/// An allowed class must not be called with stand-ins for its arguments.
bool TreeEmitter::is_kept(const Value& value) const {
  if (value.is(Value::Kind::symbol)) return is_kept_symbol(value.text);
  if (value.is(Value::Kind::object) && !knows_object(value) && !session_.user_allows(value.text)) return false;
  const std::vector<Value>& parts = value.is(Value::Kind::object) ? value.arguments().items : value.items;
  return std::all_of(parts.begin(), parts.end(), [this](const Value& part) { return is_kept(part); });
}

bool TreeEmitter::stays_hashable(const Value& value) const {
  if (value.is(Value::Kind::tuple))
    return std::all_of(value.items.begin(), value.items.end(),
                       [this](const Value& item) { return stays_hashable(item); });
  if (value.is(Value::Kind::object)) return value.text != "builtins.bytearray" && is_kept(value);
  return !value.is(Value::Kind::list) && !value.is(Value::Kind::dict) && !value.is(Value::Kind::set);
}

void TreeEmitter::emit_key(const Value& key) {
  if (stays_hashable(key)) return emit(key);
  replaced_.insert(key.is(Value::Kind::object) ? key.text : "a key");
  out_.string(key_text(key));
}

/// Adds the items to the container on top of the stack.
void TreeEmitter::emit_contents(const Value& container, bool are_keys) {
  const bool is_dict = container.is(Value::Kind::dict);
  for (std::size_t at = 0; at < container.items.size();) {
    out_.op(Op::mark);
    for (const std::size_t end = std::min(at + 2 * batch_size, container.items.size()); at < end; ++at) {
      const bool is_key = are_keys || (is_dict && at % 2 == 0);
      is_key ? emit_key(container.items[at]) : emit(container.items[at]);
    }
    out_.op(is_dict ? Op::setitems : Op::appends);
  }
}

void TreeEmitter::emit_set(const Value& container) {
  out_.call("builtins.set", [&] {
    out_.op(Op::empty_list);
    emit_contents(container, true);
  });
}

void TreeEmitter::emit_big_integer(const Value& value) {
  const std::string bytes = bytes_from_hex_integer(value.text);
  if (bytes.size() <= Emitter::longest_short_integer || is_kept_symbol("builtins.int")) return out_.long_integer(bytes);
  session_.warn(concat("integers above 2039 bits were written as hexadecimal strings, so that ", reader_,
                       " accepts them; --allow builtins.int keeps them"));
  out_.string(key_text(value));
}

void TreeEmitter::emit_symbol(const std::string& name) {
  if (is_kept_symbol(name)) return out_.global(name);
  replaced_.insert(name);
  out_.string(name);
}

/// As the nearest built-in container, in which tensors keep their names.
void TreeEmitter::emit_plain_form(const Value& object) {
  const Value& given = object.arguments();
  if (object.text == "builtins.frozenset" && has_kinds(given, {Value::Kind::list})) return emit_set(given.items[0]);
  if (object.text == "collections.defaultdict")
    return object.contents().is(Value::Kind::dict) ? emit(object.contents()) : out_.op(Op::empty_dict);
  if (given.items.empty() && object.state().is(Value::Kind::null) && object.contents().is(Value::Kind::list))
    return emit(object.contents());
  if (!given.items.empty() && object.state().is(Value::Kind::null) && object.contents().is(Value::Kind::null))
    return emit(given);
  out_.op(Op::empty_dict);
  for_each_child(object, [this](const Value& key, const Value& child) {
    emit_key(key);
    emit(child);
    out_.op(Op::setitem);
  });
}

void TreeEmitter::emit_object(const Value& object) {
  const bool is_known = knows_object(object);
  if (!is_known && !is_kept(object)) {
    replaced_.insert(object.text);
    return emit_plain_form(object);
  }
  const bool is_new = !is_known && (object.bits & FERRY_OBJECT_NEW) != 0;
  out_.call(
      object.text, [&] { emit_each(object.arguments()); }, is_new ? Op::newobj : Op::reduce);
  emit_contents(object.contents());
  if (object.state().is(Value::Kind::null)) return;
  emit(object.state());
  out_.op(Op::build);
}

}  // namespace ferry::pickle
