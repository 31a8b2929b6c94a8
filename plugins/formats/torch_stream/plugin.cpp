// What torch.save wrote from 2017 until 1.6: five pickles (a magic number, a version, facts about the system, the
// object, the storage keys), and then for each key a 64-bit element count and the elements.
#include "ferry/plugin.hpp"

#include <map>

#include "pickle/emitter.hpp"
#include "pieces/rank_state.hpp"
#include "torch/describe.hpp"
#include "torch/dump.hpp"

namespace ferry::torch_stream {
namespace {

using pickle::Kind;
using pickle::Object;
using pickle::Op;

constexpr std::string_view magic_bytes = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view magic_hex = "1950a86a20f9469cfc6c";
constexpr std::string_view magic_at_protocol_1 = "L119547037146038801333356L\n.";
constexpr std::int64_t version = 1001;
constexpr int pickle_count = 5;

/// Only the persistent ids say how wide each storage's elements are, so they are needed to step over the data.
std::map<std::string, Source> locate_storages(const pickle::Pickle& object, Object keys, Cursor& cursor) {
  std::map<std::string, std::uint32_t> widths;
  for (const Object& id : object.persistent_ids()) {
    if (!id.target()[0].equals("storage")) continue;
    const torch::StorageId storage{id.target()};
    widths.emplace(storage.key, storage.dtype.block_bytes);
  }
  std::map<std::string, Source> storages;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    const std::string key = torch::storage_key(keys[at]);
    const std::string place = "storage " + quote(key);
    const auto width = widths.find(key);
    if (width == widths.end() || storages.contains(key)) malformed(place, " is listed twice, or is used by no tensor");
    const std::uint64_t size = checked_mul(cursor.read_le<std::uint64_t>(place), width->second);
    cursor.skip(size, place);
    storages[key] = cursor.source().window(cursor.position() - size, size);
  }
  return storages;
}

torch::StoredTensor resolve(const std::map<std::string, Source>& storages, Object id) {
  torch::StorageId storage{id};
  const auto found = storages.find(storage.key);
  if (found == storages.end() || found->second.size() != storage.byte_size()) {
    malformed("storage ", quote(storage.key), " is missing, or does not have ", storage.byte_size(), " bytes");
  }
  if (id.size() < 6 || id[5].is(Kind::none)) return storage.with(found->second);
  // Before torch 0.4.1 a storage could be a view of another: (key, offset, count).
  const std::uint64_t offset = id[5][1].natural();
  const std::uint64_t count = id[5][2].natural();
  if (offset > storage.count || count > storage.count - offset)
    malformed("a view reaches outside storage ", quote(storage.key));
  storage.count = count;
  return storage.with(found->second.window(offset * storage.dtype.block_bytes, storage.byte_size()));
}

class Loader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override {
    // From protocol 4 on, a frame's header comes before the number.
    const bool is_binary =
        input.head.starts_with('\x80') && input.head.substr(0, 24).find(magic_bytes) != std::string_view::npos;
    return is_binary || input.head.starts_with(magic_at_protocol_1) ? Match::certain : Match::no;
  }

  void load(const Input& input, Catalog& catalog) const override {
    Cursor cursor{input.source};
    if (const pickle::Pickle magic{cursor, catalog};
        !magic.root().is(Kind::big_integer) || magic.root().text() != magic_hex) {
      malformed("it does not start with torch's magic number");
    }
    if (const std::int64_t found = pickle::Pickle{cursor, catalog}.root().integer(); found != version) {
      throw Error(Errc::unsupported, concat("version ", found, " of the torch stream is not known"));
    }
    // The data is little-endian whatever this says.
    const pickle::Pickle system_facts{cursor, catalog};
    pickle::Pickle object{cursor, catalog};
    const pickle::Pickle keys{cursor, catalog};
    const auto storages = locate_storages(object, keys.root(), cursor);
    if (cursor.remaining() > 0)
      catalog.warn(concat(cursor.remaining(), " bytes follow the last storage, and were ignored"));
    pieces::LoneRankCheck lone_rank{input, "torch-stream", catalog};
    torch::describe(std::move(object), [&storages](Object id) { return resolve(storages, id); }, catalog,
                    {.review = pieces::review_for(lone_rank, catalog)});
  }

  // torch.load can be called again on the same open file, so what follows the data counts too.
  void scan(const Input& input, Catalog& catalog) const override {
    for (Cursor cursor{input.source}; cursor.remaining() > 0;) {
      std::vector<pickle::Pickle> pickles;
      while (pickles.size() < pickle_count) pickles.emplace_back(cursor, catalog);
      locate_storages(pickles[3], pickles[4].root(), cursor);
    }
  }
};

template <class Emit>
std::string pickled(int protocol, const Emit& emit) {
  pickle::Emitter out{protocol};
  emit(out);
  return std::move(out).finish();
}

void emit_system_facts(pickle::Emitter& out) {
  out.op(Op::empty_dict);
  out.op(Op::mark);
  out.string("protocol_version");
  out.integer(version);
  out.string("little_endian");
  out.boolean(true);
  out.string("type_sizes");
  out.op(Op::empty_dict);
  for (const auto& [type, size] : {std::pair{"short", 2}, {"int", 4}, {"long", 4}}) {
    out.string(type);
    out.integer(size);
    out.op(Op::setitem);
  }
  out.op(Op::setitems);
}

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override {
    const torch::Dump dump = torch::dump(layout, torch::Container::stream);
    std::map<std::string, std::size_t> tensor_by_key;
    for (const std::size_t tensor : dump.storages) tensor_by_key.emplace(std::to_string(tensor_by_key.size()), tensor);

    Output file = layout.create_file();
    file.append(pickled(dump.protocol, [](pickle::Emitter& out) { out.long_integer(magic_bytes); }));
    file.append(pickled(dump.protocol, [](pickle::Emitter& out) { out.integer(version); }));
    file.append(pickled(dump.protocol, emit_system_facts));
    file.append(dump.pickle);
    file.append(pickled(dump.protocol, [&](pickle::Emitter& out) {
      out.op(Op::empty_list);
      for (const auto& entry : tensor_by_key) {
        out.string(entry.first);
        out.op(Op::append);
      }
    }));
    for (const auto& [key, tensor] : tensor_by_key) {
      std::string count;
      append_le(count, element_count(layout.checkpoint().tensor(tensor).shape));
      file.append(count);
      file.append_tensor(tensor);
    }
  }
};

}  // namespace
}  // namespace ferry::torch_stream

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::torch_stream::Loader, ferry::torch_stream::Writer>(
      {.name = "torch-stream",
       .summary = "torch.save from 2017 until 1.6",
       .priority = 120,
       .options = {ferry::torch::protocol_option}},
      {.traits = ferry::torch::torch_traits, .folder_file_name = "pytorch_model.bin"});
}
