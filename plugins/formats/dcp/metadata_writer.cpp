#include "metadata.hpp"
#include "pickle/emitter.hpp"
#include "torch/dtypes.hpp"

namespace ferry::dcp {
namespace {

using pickle::Op;

// Where torch 2.1 has two of the classes. Later versions load these too, and 2.1 does not load theirs.
constexpr std::string_view properties_module = "torch.distributed._shard.sharded_tensor.metadata";

class Dumper {
 public:
  explicit Dumper(const Metadata& metadata) : metadata_(metadata) {}

  std::string run() && {
    instance(concat(metadata_module, ".Metadata"), [&] {
      dict_field("state_dict_metadata", [&] { emit_entries(); });
      dict_field("planner_data", [&] { emit_keys(); });
      dict_field("storage_data", [&] { emit_places(); });
      word("version");
      word("1.0.0");
      if (metadata_.strings.items.empty()) return;
      dict_field(strings_field, [&] {
        for (const Value& text : metadata_.strings.items) out_.string(text.text);
      });
    });
    return std::move(out_).finish();
  }

 private:
  /// A string that recurs.
  void word(std::string_view text) {
    if (const auto known = words_.find(text); known != words_.end()) return out_.recall(known->second);
    out_.string(text);
    words_.emplace(text, out_.remember());
  }

  template <class Emit>
  void container(Op empty, Op fill, const Emit& emit) {
    out_.op(empty);
    out_.op(Op::mark);
    emit();
    out_.op(fill);
  }

  template <class Emit>
  void dict_field(std::string_view name, const Emit& emit) {
    word(name);
    container(Op::empty_dict, Op::setitems, emit);
  }

  template <class Emit>
  void instance(std::string_view type, const Emit& emit_fields) {
    start_instance(type);
    container(Op::empty_dict, Op::setitems, emit_fields);
    out_.op(Op::build);
  }

  void start_instance(std::string_view type) {
    out_.global(type);
    out_.op(Op::empty_tuple);
    out_.op(Op::newobj);
  }

  void size_field(std::string_view name, Shape axes, const Dtype& type) {
    if (!axes.empty()) axes.back() /= type.block_elements;
    word(name);
    out_.call("torch.Size", [&] { out_.naturals(axes); });
  }

  void emit_properties(const Dtype& type) {
    start_instance(concat(properties_module, ".TensorProperties"));
    out_.tuple([&] {
      out_.global(concat("torch.", torch::type_for_dtype(type)->name));
      out_.call("torch.serialization._get_layout", [&] { word("torch.strided"); });
      out_.boolean(false);
      out_.call(concat(properties_module, ".MEM_FORMAT_ENCODING"), [&] { out_.integer(0); });
      out_.boolean(false);
    });
    out_.op(Op::build);
  }

  void emit_tensor(const Dtype& type, const Shape& shape, std::span<const Item> items) {
    const std::string chunk_class = concat(metadata_module, ".ChunkStorageMetadata");
    instance(concat(metadata_module, ".TensorStorageMetadata"), [&] {
      word("properties");
      emit_properties(type);
      size_field("size", shape, type);
      word("chunks");
      container(Op::empty_list, Op::appends, [&] {
        for (const Item& item : items) {
          instance(chunk_class, [&] {
            size_field("offsets", item.origin, type);
            size_field("sizes", item.extent, type);
          });
        }
      });
    });
  }

  void emit_entries() {
    auto first = metadata_.items.begin();
    for (std::size_t index = 0; index < metadata_.entries.size(); ++index) {
      const Entry& entry = metadata_.entries[index];
      const auto end =
          std::find_if(first, metadata_.items.end(), [&](const Item& item) { return item.entry != index; });
      word(entry.name);
      if (entry.dtype) {
        emit_tensor(*entry.dtype, entry.shape, {first, end});
      } else {
        start_instance(concat(metadata_module, ".BytesStorageMetadata"));
      }
      first = end;
    }
  }

  void emit_keys() {
    for (const Entry& entry : metadata_.entries) {
      word(entry.name);
      out_.tuple([&] {
        for (const Value& key : entry.keys)
          key.is(Value::Kind::string) ? word(key.text) : out_.integer(key.as_integer());
      });
    }
  }

  void emit_places() {
    const std::string index_class = concat(metadata_module, ".MetadataIndex");
    for (const Item& item : metadata_.items) {
      const Entry& entry = metadata_.entries[item.entry];
      instance(index_class, [&] {
        word("fqn");
        word(entry.name);
        if (entry.dtype) size_field("offset", item.origin, *entry.dtype);
      });
      instance("torch.distributed.checkpoint.filesystem._StorageInfo", [&] {
        word("relative_path");
        word(item.place.file);
        word("offset");
        out_.integer(std::int64_t(item.place.offset));
        word("length");
        out_.integer(std::int64_t(item.place.length));
      });
    }
  }

  const Metadata& metadata_;
  pickle::Emitter out_{2};
  std::map<std::string_view, std::uint32_t> words_;
};

}  // namespace

std::string metadata_pickle(const Metadata& metadata) { return Dumper{metadata}.run(); }

}  // namespace ferry::dcp
