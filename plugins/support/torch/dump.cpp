#include "torch/dump.hpp"

#include <set>
#include <unordered_map>

#include "ferry/tree.hpp"
#include "pickle/emitter.hpp"
#include "pickle/literals.hpp"
#include "torch/dtypes.hpp"

namespace ferry::torch {
namespace {

using pickle::Op;
using Kind = Value::Kind;

constexpr std::string_view ordered_dict = "collections.OrderedDict";
constexpr std::size_t batch_size = 1000;

bool has_kinds(const Value& tuple, std::initializer_list<Kind> kinds) {
  return std::equal(tuple.items.begin(), tuple.items.end(), kinds.begin(), kinds.end(),
                    [](const Value& item, Kind kind) { return item.is(kind); });
}

bool has_string_keys(const Value& dict) {
  for (std::size_t at = 0; at < dict.entry_count(); ++at) {
    if (!dict.key_at(at).is(Kind::string)) return false;
  }
  return dict.is(Kind::dict);
}

/// A tree may have been edited, so the arguments are checked as well as the name.
bool is_safe_constant(const Value& object) {
  const Value& given = object.arguments();
  if (!object.state().is(Kind::null) || !object.contents().is(Kind::null) || !given.is(Kind::tuple)) return false;
  if (object.text == "builtins.complex") return has_kinds(given, {Kind::real, Kind::real});
  if (object.text == "builtins.bytearray") return has_kinds(given, {Kind::bytes});
  if (object.text == "torch.serialization._get_layout") return has_kinds(given, {Kind::string});
  if (object.text == "torch.device")
    return has_kinds(given, {Kind::string}) || has_kinds(given, {Kind::string, Kind::integer});
  return object.text == "torch.Size" && has_kinds(given, {Kind::tuple}) &&
         std::all_of(given.items[0].items.begin(), given.items[0].items.end(),
                     [](const Value& extent) { return extent.is(Kind::integer); });
}

bool is_safe_mapping(const Value& object) {
  const bool state_fits =
      object.state().is(Kind::null) || (object.text == ordered_dict && has_string_keys(object.state()));
  return (object.text == ordered_dict || object.text == "collections.Counter") && object.arguments().items.empty() &&
         state_fits && !object.contents().is(Kind::list);
}

/// The nearest built-in container, in which tensors keep their names.
Value plain_form(const Value& object) {
  const Value& given = object.arguments();
  if (object.text == "builtins.frozenset" && has_kinds(given, {Kind::list}))
    return Value::with_items(Kind::set, given.items[0].items);
  if (object.text == "collections.defaultdict")
    return object.contents().is(Kind::dict) ? object.contents() : Value::dict();
  if (given.items.empty() && object.state().is(Kind::null) && object.contents().is(Kind::list))
    return object.contents();
  if (!given.items.empty() && object.state().is(Kind::null) && object.contents().is(Kind::null)) return given;
  Value dict = Value::dict();
  for_each_child(object, [&dict](const Value& key, const Value& child) { dict.append(key, child); });
  return dict;
}

class Dumper {
 public:
  Dumper(const Layout& layout, Container container)
      : session_(layout),
        checkpoint_(layout.checkpoint()),
        container_(container),
        protocol_(int(layout.number_option(protocol_option.name, 2, 2, pickle::highest_protocol))),
        out_(protocol_) {}

  Dump run() && {
    Value tree = checkpoint_.tree();
    if (tree.is(Kind::null)) {
      tree = Value::dict();
      for (std::size_t index = 0; index < checkpoint_.size(); ++index) {
        const std::string_view name = checkpoint_.tensor(index).name;
        tree.append(name, Value::tensor(name));
      }
    }
    emit(tree);
    if (!replaced_.empty()) {
      session_.warn(
          "written as plain data, so that torch.load(weights_only=True) accepts them (--allow keeps a class): " +
          quote_some(replaced_, 8));
    }
    return {protocol_, std::move(out_).finish(), std::move(storages_)};
  }

 private:
  void emit(const Value& value) {
    switch (value.kind) {
      case Kind::null: return out_.none();
      case Kind::boolean: return out_.boolean(value.bits != 0);
      case Kind::integer: return out_.integer(value.as_integer());
      case Kind::unsigned_integer:
        return out_.long_integer(std::string{reinterpret_cast<const char*>(&value.bits), 8} + '\0');
      case Kind::big_integer: return emit_big_integer(value);
      case Kind::real: return out_.real(value.as_real());
      case Kind::string: return out_.string(value.text);
      case Kind::bytes: return out_.bytes(value.text);
      case Kind::tuple: return out_.tuple([&] { emit_each(value); });
      case Kind::list: out_.op(Op::empty_list); return emit_contents(value);
      case Kind::dict: out_.op(Op::empty_dict); return emit_contents(value);
      case Kind::set:
        return out_.call("builtins.set", [&] {
          out_.op(Op::empty_list);
          emit_contents(value);
        });
      case Kind::tensor: return within_tensor(value.text, [&] { emit_tensor(value); });
      case Kind::symbol: return emit_symbol(value.text);
      case Kind::object: return emit_object(value);
    }
  }

  void emit_each(const Value& container) {
    for (const Value& item : container.items) emit(item);
  }

  /// An allowed class must not be called with stand-ins for its arguments.
  bool is_kept(const Value& value) const {
    if (value.is(Kind::symbol)) return is_kept_symbol(value.text);
    if (value.is(Kind::object) && !is_safe_constant(value) && !is_safe_mapping(value) &&
        !session_.user_allows(value.text))
      return false;
    const std::vector<Value>& parts = value.is(Kind::object) ? value.arguments().items : value.items;
    return std::all_of(parts.begin(), parts.end(), [this](const Value& part) { return is_kept(part); });
  }

  bool is_kept_symbol(const std::string& name) const {
    return type_for_global(name) != nullptr || is_quantisation_scheme(name) || session_.user_allows(name);
  }

  bool stays_hashable(const Value& value) const {
    if (value.is(Kind::tuple))
      return std::all_of(value.items.begin(), value.items.end(),
                         [this](const Value& item) { return stays_hashable(item); });
    if (value.is(Kind::object))
      return value.text != "builtins.bytearray" && (is_safe_constant(value) || is_kept(value));
    return !value.is(Kind::list) && !value.is(Kind::dict) && !value.is(Kind::set);
  }

  void emit_key(const Value& key) {
    if (stays_hashable(key)) return emit(key);
    replaced_.insert(key.is(Kind::object) ? key.text : "a key");
    out_.string(key_text(key));
  }

  /// Adds the items to the container on top of the stack.
  void emit_contents(const Value& container) {
    const bool is_dict = container.is(Kind::dict);
    for (std::size_t at = 0; at < container.items.size();) {
      out_.op(Op::mark);
      for (const std::size_t end = std::min(at + 2 * batch_size, container.items.size()); at < end; ++at) {
        const bool is_key = container.is(Kind::set) || (is_dict && at % 2 == 0);
        is_key ? emit_key(container.items[at]) : emit(container.items[at]);
      }
      out_.op(is_dict ? Op::setitems : Op::appends);
    }
  }

  void emit_big_integer(const Value& value) {
    const std::string bytes = pickle::bytes_from_hex_integer(value.text);
    if (bytes.size() <= pickle::Emitter::longest_short_integer || session_.user_allows("builtins.int"))
      return out_.long_integer(bytes);
    session_.warn(
        "integers above 2039 bits were written as hexadecimal strings, so that torch.load(weights_only=True) "
        "accepts them; --allow builtins.int keeps them");
    out_.string(key_text(value));
  }

  void emit_symbol(const std::string& name) {
    if (is_kept_symbol(name)) return out_.global(name);
    replaced_.insert(name);
    out_.string(name);
  }

  void emit_object(const Value& object) {
    const bool is_safe = is_safe_constant(object) || is_safe_mapping(object);
    if (!is_safe && !is_kept(object)) {
      replaced_.insert(object.text);
      return emit(plain_form(object));
    }
    const bool is_new = !is_safe && (object.bits & FERRY_OBJECT_NEW) != 0;
    out_.call(
        object.text, [&] { emit_each(object.arguments()); }, is_new ? Op::newobj : Op::reduce);
    emit_contents(object.contents());
    if (object.state().is(Kind::null)) return;
    emit(object.state());
    out_.op(Op::build);
  }

  /// Tied tensors become one Python object, or share a storage if their roles differ.
  void emit_tensor(const Value& node) {
    const std::size_t index = checkpoint_.find(node.text).value_or(FERRY_NO_TENSOR);
    const std::size_t first = checkpoint_.tensor(index).tied_to.value_or(index);
    if ((node.bits & FERRY_ROLE_NUMPY) != 0)
      session_.note("NumPy arrays were written as tensors, so that torch.load(weights_only=True) accepts them");
    if (const auto known = emitted_.find({first, node.bits}); known != emitted_.end())
      return out_.recall(known->second);

    const TensorInfo tensor = checkpoint_.tensor(first);
    const bool is_differentiable =
        is_one_of(tensor.dtype.name, "F16 BF16 F32 F64 C32 C64 C128") || tensor.dtype.name.starts_with("F8");
    const bool requires_grad = (node.bits & FERRY_ROLE_REQUIRES_GRAD) != 0 && is_differentiable;
    if ((node.bits & FERRY_ROLE_PARAMETER) == 0) {
      emit_plain_tensor(first, tensor, requires_grad);
    } else {
      out_.call("torch._utils._rebuild_parameter", [&] {
        emit_plain_tensor(first, tensor, false);
        emit_grad_and_hooks(requires_grad);
      });
    }
    emitted_[{first, node.bits}] = out_.remember();
  }

  void emit_grad_and_hooks(bool requires_grad) {
    out_.boolean(requires_grad);
    out_.call(ordered_dict, [] {});
  }

  const ElementType& writable_type(const TensorInfo& tensor) const {
    const ElementType* type = type_for_dtype(tensor.dtype);
    if (type == nullptr) {
      throw Error(Errc::unsupported, "torch has no dtype " + printable(tensor.dtype.name),
                  "write a format that has it, or dequantise it with --dtype");
    }
    if (type->family.empty() && container_ == Container::stream) {
      throw Error(Errc::unsupported, concat("torch cannot load ", type->name, " from a legacy stream"),
                  "write the zip format instead");
    }
    if (tensor.dtype.block_elements > 1 &&
        (tensor.shape.empty() || tensor.shape.back() % tensor.dtype.block_elements != 0)) {
      throw Error(Errc::unsupported,
                  concat("torch packs ", tensor.dtype.name, " along the last axis, so it cannot hold shape ",
                         shape_text(tensor.shape)));
    }
    return *type;
  }

  void emit_plain_tensor(std::size_t index, const TensorInfo& tensor, bool requires_grad) {
    const ElementType& type = writable_type(tensor);
    const bool is_untyped = type.family.empty();
    Shape shape{tensor.shape.begin(), tensor.shape.end()};
    if (tensor.dtype.block_elements > 1) shape.back() /= tensor.dtype.block_elements;
    const auto [key, is_new] = key_of_.try_emplace(index, storages_.size());
    if (is_new) storages_.push_back(index);

    out_.call(is_untyped ? "torch._utils._rebuild_tensor_v3" : "torch._utils._rebuild_tensor_v2",
              [&, key = key->second] {
                out_.tuple([&] {
                  out_.string("storage");
                  out_.global(is_untyped ? std::string{untyped_storage} : concat("torch.", type.family, "Storage"));
                  out_.string(std::to_string(key));
                  out_.string(tensor.location.empty() ? "cpu" : tensor.location);
                  out_.integer(std::int64_t(is_untyped ? tensor.byte_size : element_count(shape)));
                  if (container_ == Container::stream) out_.none();
                });
                out_.op(Op::binpersid);
                out_.integer(0);
                out_.naturals(shape);
                out_.naturals(dense_strides(shape));
                emit_grad_and_hooks(requires_grad);
                if (is_untyped) out_.global(concat("torch.", type.name));
              });
  }

  const Session& session_;
  CheckpointView checkpoint_;
  Container container_;
  int protocol_;
  pickle::Emitter out_;
  std::vector<std::size_t> storages_;
  std::unordered_map<std::size_t, std::size_t> key_of_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::uint32_t> emitted_;
  std::set<std::string> replaced_;
};

}  // namespace

Dump dump(const Layout& layout, Container container) { return Dumper{layout, container}.run(); }

}  // namespace ferry::torch
