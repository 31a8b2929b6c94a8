#include "params_writer.hpp"

#include "ferry/tree.hpp"
#include "numpy/descr.hpp"
#include "params.hpp"
#include "pickle/tree_emitter.hpp"
#include "pieces/flat_range.hpp"

namespace ferry::paddle {
namespace {

using pickle::Op;
using Kind = Value::Kind;

constexpr int default_protocol = 4;
constexpr std::uint64_t longest_slice = (1 << 30) - 1;

/// Not counting NumPy arrays.
std::size_t count_tensors(const Value& tree) {
  std::size_t count = 0;
  for_each_tensor(tree, [&count](const Value& node) { count += is_numpy(node) ? 0 : 1; });
  return count;
}

bool holds_bytes(const Value& node) {
  return node.is(Kind::bytes) || std::any_of(node.items.begin(), node.items.end(), holds_bytes);
}

/// NumPy's code for it: "<f4".
std::string descr_for(const Dtype& type, bool is_tensor) {
  const auto descr = numpy::descr_of(type == dtype::bf16 ? dtype::u16 : type);
  // paddle.load takes uint16 for bfloat16, and fails on the wider unsigned types.
  if (!descr || (is_tensor && is_one_of(type.name, "U16 U32 U64"))) {
    throw Error(Errc::unsupported, "a Paddle file cannot hold the dtype " + printable(type.name),
                "write a format that has it; --dtype casts floats");
  }
  return *descr;
}

/// A tensor node stands for a slice if it has two items: the first element and the one after the last.
class Dumper final : public pickle::TreeEmitter {
 public:
  Dumper(Layout& layout, int protocol)
      : TreeEmitter(layout, protocol, "paddle.load"),
        checkpoint_(layout.checkpoint()),
        file_(layout.create_file()),
        cuts_slices_(protocol < 4) {}

  void run() && {
    Value tree = pickle::tree_or_dict(checkpoint_);
    if (count_tensors(tree) == 0) for_each_tensor(tree, [](Value& node) { node.bits = 0; });
    is_flat_ = make_flat(tree);
    if (!is_flat_ && holds_bytes(tree)) {
      throw Error(Errc::unsupported, "paddle.load cannot read bytes beside nested tensors",
                  "take only the weights, with --root");
    }
    emit_tree(tree);
    file_.append(std::move(out()).finish());
  }

 private:
  std::size_t index_of(const Value& node) const { return checkpoint_.find(node.text).value_or(FERRY_NO_TENSOR); }

  /// Gives it the flat form's tables, if it is a dict that has all its tensors at the top.
  bool make_flat(Value& tree) const {
    Value* entries = entries_of(tree);
    if (entries == nullptr) return false;
    for (const std::string_view key : {name_table_key, slicing_key}) {
      if (entries->find(key) != nullptr) throw Error(Errc::unsupported, "Paddle reserves the key " + quote(key));
    }
    Value table = Value::dict();
    for_each_child(*entries, [&table](const Value& key, const Value& value) {
      if (value.is(Kind::tensor) && !is_numpy(value)) table.append(key, Value::string(value.text));
    });
    if (table.entry_count() != count_tensors(tree)) return false;
    if (cuts_slices_) cut_slices(*entries);
    entries->append(name_table_key, std::move(table));
    return true;
  }

  void cut_slices(Value& entries) const {
    Value cut = Value::dict();
    Value slicing = Value::dict();
    for_each_child(entries, [&](const Value& key, Value& value) {
      if (value.is(Kind::tensor) && checkpoint_.tensor(index_of(value)).byte_size > longest_slice) {
        slicing.append(key, append_slices(value, cut));
      } else {
        cut.append(key, std::move(value));
      }
    });
    if (slicing.entry_count() > 0) cut.append(slicing_key, std::move(slicing));
    entries = std::move(cut);
  }

  /// Returns what paddle.load needs to join them.
  Value append_slices(Value node, Value& entries) const {
    const TensorInfo tensor = checkpoint_.tensor(index_of(node));
    const std::uint64_t count = element_count(tensor.shape);
    const std::uint64_t step = longest_slice / tensor.dtype.block_bytes;
    Value names = Value::list();
    for (std::uint64_t start = 0; start < count; start += step) {
      node.items = {Value::unsigned_integer(start), Value::unsigned_integer(std::min(start + step, count))};
      names.items.push_back(Value::string(concat(node.text, "@@.", names.items.size())));
      entries.append(names.items.back(), node);
    }
    Value shape = Value::tuple();
    for (const std::uint64_t extent : tensor.shape) shape.items.push_back(Value::integer(std::int64_t(extent)));
    Value facts = Value::dict();
    facts.append(sliced_shape_key, std::move(shape));
    facts.append(slices_key, std::move(names));
    return facts;
  }

  bool knows_symbol(const std::string& name) const override { return name == "builtins.int"; }

  void emit_tensor(const Value& node) override {
    if (is_flat_ || is_numpy(node)) return emit_shared_array(node);
    out().call("builtins.tuple", [&] {
      out().tuple([&] {
        out().string(node.text);
        emit_shared_array(node);
      });
    });
  }

  /// Tied tensors become one array.
  void emit_shared_array(const Value& node) {
    const std::size_t index = checkpoint_.tensor(index_of(node)).tied_to.value_or(index_of(node));
    const TensorInfo tensor = checkpoint_.tensor(index);
    const std::string descr = descr_for(tensor.dtype, !is_numpy(node));
    if (tensor.dtype == dtype::bf16 && is_numpy(node))
      throw Error(Errc::unsupported, "NumPy has no BF16", "cast it to another type, or leave it out");
    const bool is_slice = !node.items.empty();
    const std::uint64_t start = is_slice ? node.items[0].bits : 0;
    if (const auto known = emitted_.find({index, start}); known != emitted_.end()) return out().recall(known->second);

    if (is_slice) {
      emit_array(descr, tensor.dtype, Shape{node.items[1].bits - start}, [&] {
        for (const pieces::Run& run : pieces::cut_range(tensor.shape, start, node.items[1].bits))
          file_.append_tensor(index, {.origin = run.origin, .extent = run.extent});
      });
    } else {
      emit_array(descr, tensor.dtype, tensor.shape, [&] { file_.append_tensor(index); });
    }
    emitted_[{index, start}] = out().remember();
  }

  /// As NumPy 1 pickles one, which NumPy 2 reads too.
  template <class Append>
  void emit_array(std::string_view descr, const Dtype& type, ShapeView shape, const Append& append_data) {
    out().call("numpy.core.multiarray._reconstruct", [&] {
      out().global("numpy.ndarray");
      out().naturals(Shape{0});
      out().string("b");
    });
    out().tuple([&] {
      out().integer(1);
      out().naturals(shape);
      emit_dtype(descr);
      out().boolean(false);
      out().start_bytes(byte_size(type, shape));
      file_.append(out().take());
      append_data();
    });
    out().op(Op::build);
  }

  void emit_dtype(std::string_view descr) {
    out().call("numpy.dtype", [&] {
      out().string(descr.substr(1));
      out().boolean(false);
      out().boolean(true);
    });
    // The version and the byte order; no subarray, names or fields; the type's own size and alignment; no flags.
    out().tuple([&] {
      out().integer(3);
      out().string(descr.substr(0, 1));
      for (int unset = 0; unset < 3; ++unset) out().none();
      for (const int number : {-1, -1, 0}) out().integer(number);
    });
    out().op(Op::build);
  }

  CheckpointView checkpoint_;
  Output file_;
  bool cuts_slices_;
  bool is_flat_ = false;
  std::map<std::pair<std::size_t, std::uint64_t>, std::uint32_t> emitted_;
};

}  // namespace

void ParamsWriter::lay_out(Layout& layout) {
  Dumper{layout, int(layout.number_option("protocol", default_protocol, 2, pickle::highest_protocol))}.run();
}

}  // namespace ferry::paddle
