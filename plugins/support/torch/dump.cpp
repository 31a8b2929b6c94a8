#include "torch/dump.hpp"

#include <unordered_map>

#include "pickle/tree_emitter.hpp"
#include "torch/dtypes.hpp"

namespace ferry::torch {
namespace {

using pickle::is_call_on;
using pickle::Op;

int protocol_of(const Session& session) {
  return int(session.number_option(protocol_option.name, 2, 2, pickle::highest_protocol));
}

class Dumper final : public pickle::TreeEmitter {
 public:
  Dumper(const Layout& layout, Container container)
      : TreeEmitter(layout, protocol_of(layout), "torch.load(weights_only=True)"),
        checkpoint_(layout.checkpoint()),
        container_(container),
        protocol_(protocol_of(layout)) {}

  Dump run(const Value& tree) && {
    emit_tree(tree);
    return {protocol_, std::move(out()).finish(), std::move(storages_)};
  }

  std::string run(const Piece& piece) && {
    TensorInfo tensor = checkpoint_.tensor(piece.tensor);
    tensor.shape = piece.extent;
    tensor.byte_size = byte_size(tensor.dtype, piece.extent);
    within_tensor(tensor.name, [&] { emit_plain_tensor(piece.tensor, tensor, false); });
    return std::move(out()).finish();
  }

 private:
  bool knows_symbol(const std::string& name) const override {
    return type_for_global(name) != nullptr || is_quantisation_scheme(name);
  }

  bool knows_object(const Value& object) const override {
    const Value& given = object.arguments();
    if (object.text == "builtins.bytearray") return is_call_on(object, {Value::Kind::bytes});
    if (object.text == "torch.serialization._get_layout") return is_call_on(object, {Value::Kind::string});
    if (object.text == "torch.device")
      return is_call_on(object, {Value::Kind::string}) ||
             is_call_on(object, {Value::Kind::string, Value::Kind::integer});
    if (object.text == "collections.Counter")
      return given.items.empty() && object.state().is(Value::Kind::null) && !object.contents().is(Value::Kind::list);
    if (object.text != "torch.Size") return TreeEmitter::knows_object(object);
    return is_call_on(object, {Value::Kind::tuple}) &&
           std::all_of(given.items[0].items.begin(), given.items[0].items.end(),
                       [](const Value& extent) { return extent.is(Value::Kind::integer); });
  }

  /// Tied tensors become one Python object, or share a storage if their roles differ.
  void emit_tensor(const Value& node) override {
    const std::size_t index = checkpoint_.find(node.text).value_or(FERRY_NO_TENSOR);
    const std::size_t first = checkpoint_.tensor(index).tied_to.value_or(index);
    if ((node.bits & FERRY_ROLE_NUMPY) != 0)
      session().note("NumPy arrays were written as tensors, so that torch.load(weights_only=True) accepts them");
    if (const auto known = emitted_.find({first, node.bits}); known != emitted_.end())
      return out().recall(known->second);

    const TensorInfo tensor = checkpoint_.tensor(first);
    const bool is_differentiable =
        is_one_of(tensor.dtype.name, "F16 BF16 F32 F64 C32 C64 C128") || tensor.dtype.name.starts_with("F8");
    const bool requires_grad = (node.bits & FERRY_ROLE_REQUIRES_GRAD) != 0 && is_differentiable;
    if ((node.bits & FERRY_ROLE_PARAMETER) == 0) {
      emit_plain_tensor(first, tensor, requires_grad);
    } else {
      out().call("torch._utils._rebuild_parameter", [&] {
        emit_plain_tensor(first, tensor, false);
        emit_grad_and_hooks(requires_grad);
      });
    }
    emitted_[{first, node.bits}] = out().remember();
  }

  void emit_grad_and_hooks(bool requires_grad) {
    out().boolean(requires_grad);
    out().call("collections.OrderedDict", [] {});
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

    out().call(is_untyped ? "torch._utils._rebuild_tensor_v3" : "torch._utils._rebuild_tensor_v2",
               [&, key = key->second] {
                 out().tuple([&] {
                   out().string("storage");
                   out().global(is_untyped ? std::string{untyped_storage} : concat("torch.", type.family, "Storage"));
                   out().string(std::to_string(key));
                   out().string(tensor.location.empty() ? "cpu" : tensor.location);
                   out().integer(std::int64_t(is_untyped ? tensor.byte_size : element_count(shape)));
                   if (container_ == Container::stream) out().none();
                 });
                 out().op(Op::binpersid);
                 out().integer(0);
                 out().naturals(shape);
                 out().naturals(dense_strides(shape));
                 emit_grad_and_hooks(requires_grad);
                 if (is_untyped) out().global(concat("torch.", type.name));
               });
  }

  CheckpointView checkpoint_;
  Container container_;
  int protocol_;
  std::vector<std::size_t> storages_;
  std::unordered_map<std::size_t, std::size_t> key_of_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::uint32_t> emitted_;
};

}  // namespace

Dump dump(const Layout& layout, Container container) {
  return Dumper{layout, container}.run(pickle::tree_or_dict(layout.checkpoint()));
}

Dump dump_value(const Layout& layout, const Value& value) { return Dumper{layout, Container::zip}.run(value); }

std::string dump_piece(const Layout& layout, const Piece& piece) { return Dumper{layout, Container::zip}.run(piece); }

}  // namespace ferry::torch
