#include "flex_metadata.hpp"

#include <unordered_map>

#include "params.hpp"
#include "pickle/pickle.hpp"
#include "pieces/collector.hpp"

namespace ferry::paddle {
namespace {

using pickle::Object;

constexpr std::array metadata_modules{"paddle.distributed.flex_checkpoint.dcp.metadata",
                                      "paddle.distributed.checkpoint.metadata"};

constexpr std::array<std::pair<std::string_view, Dtype>, 16> dtype_names{{
    {"bool", dtype::boolean},
    {"uint8", dtype::u8},
    {"uint32", dtype::u32},
    {"uint64", dtype::u64},
    {"int8", dtype::i8},
    {"int16", dtype::i16},
    {"int32", dtype::i32},
    {"int64", dtype::i64},
    {"float8_e4m3fn", dtype::f8_e4m3},
    {"float8_e5m2", dtype::f8_e5m2},
    {"float16", dtype::f16},
    {"bfloat16", dtype::bf16},
    {"float32", dtype::f32},
    {"float64", dtype::f64},
    {"complex64", dtype::c64},
    {"complex128", dtype::c128},
}};

Dtype dtype_named(std::string_view name) {
  const std::string lowered = lower_case(name);
  for (const auto& [known, type] : dtype_names) {
    if (known == lowered) return type;
  }
  throw Error(Errc::unsupported, concat("the dtype ", quote(name), " is not known"));
}

/// Of a dict or of a subclass of it.
template <class Visit>
void for_each_entry(Object dict, const Visit& visit) {
  if (dict.is(pickle::Kind::instance)) dict = dict.contents();
  if (dict.is(pickle::Kind::none)) return;
  if (!dict.is(pickle::Kind::dict)) malformed("the metadata has something else where a dict belongs");
  for (std::size_t at = 0; at < dict.size(); at += 2) visit(dict[at], dict[at + 1]);
}

class MetadataReader {
 public:
  MetadataReader(pickle::Allowance& allowance, const Session& session) : allowance_(allowance), session_(session) {}

  FlexMetadata read(Object root) && {
    const auto is_maker = [&root](const char* module) { return root.maker() == concat(module, ".Metadata"); };
    if (std::none_of(metadata_modules.begin(), metadata_modules.end(), is_maker))
      malformed("it is not the metadata of a Paddle checkpoint");
    for_each_entry(root.attribute("storage_metadata"), [&](Object index, Object file) { add_place(index, file); });
    if (const auto mapping = root.find_attribute("flat_mapping"))
      for_each_entry(*mapping, [&](Object name, Object keys) { keys_of_.insert_or_assign(name.text(), keys); });
    for_each_entry(root.attribute("state_dict_metadata"), [&](Object name, Object pieces) {
      within_tensor(name.text(), [&] { add_tensor(name.text(), pieces); });
    });
    return std::move(metadata_);
  }

 private:
  /// A name, an origin, a range and, but in old files, an extent.
  using Place = std::tuple<std::string_view, Shape, Shape, std::optional<Shape>>;

  Shape axes(Object numbers) const {
    session_.check_limit(Limit::rank, numbers.size(), "a tensor's rank");
    allowance_.spend_memory(numbers.size() * sizeof(std::uint64_t));
    return numbers.naturals();
  }

  std::optional<Shape> find_axes(Object object, std::string_view name) const {
    const auto numbers = object.find_attribute(name);
    return numbers ? std::optional{axes(*numbers)} : std::nullopt;
  }

  Shape range_of(Object piece) const {
    const auto is_flattened = piece.find_attribute("is_flattened");
    if (!is_flattened || is_flattened->integer() == 0) return {};
    Shape range = axes(piece.attribute("flattened_range"));
    if (range.size() != 2 || range[0] > range[1]) malformed("a piece has the invalid range ", shape_text(range));
    return range;
  }

  void add_place(Object index, Object file) {
    if (const auto replica = index.find_attribute("replica_id"); replica && replica->integer() != 0) return;
    file_of_.insert_or_assign({index.attribute("tensor_key").text(), axes(index.attribute("global_offset")),
                               range_of(index), find_axes(index, "local_shape")},
                              file.text());
  }

  std::vector<Value> keys_for(std::string_view name) {
    const auto found = keys_of_.find(name);
    if (found == keys_of_.end()) return {Value::string(name)};
    session_.check_limit(Limit::depth, found->second.size(), "the saved nesting's depth");
    std::vector<Value> keys;
    std::string joined;
    for (std::size_t at = 0; at < found->second.size(); ++at) {
      keys.push_back(Value::string(found->second[at].text()));
      joined += concat(at == 0 ? "" : ".", keys.back().text);
    }
    if (joined != name) malformed("the saved nesting puts it at ", quote(joined));
    return keys;
  }

  /// Empty for a piece that is listed but was not stored, which leaves a hole.
  std::string_view file_for(std::string_view name, const FlexPiece& piece) const {
    auto found = file_of_.find({name, piece.origin, piece.range, piece.extent});
    if (found == file_of_.end()) found = file_of_.find({name, piece.origin, piece.range, std::nullopt});
    return found == file_of_.end() ? "" : found->second;
  }

  void add_tensor(std::string_view name, Object pieces) {
    allowance_.spend_text(name.size());
    session_.check_limit(Limit::tensors, metadata_.tensors.size() + 1, "the number of tensors");
    const Object first = pieces[0];
    const std::optional<Shape> whole = find_axes(first, "global_shape");
    if (!whole) metadata_.has_whole_shapes = false;
    FlexTensor tensor{std::string{name}, dtype_named(first.attribute("dtype").text()),
                      whole.value_or(axes(first.attribute("local_shape"))), keys_for(name)};
    for (std::size_t at = 0; at < pieces.size(); ++at) {
      const Object listed = pieces[at];
      allowance_.spend_tensor(tensor.shape.size());
      FlexPiece piece{metadata_.tensors.size(), axes(listed.attribute("global_offset")),
                      axes(listed.attribute("local_shape")), range_of(listed)};
      const std::string_view file = file_for(name, piece);
      const std::size_t rank = tensor.shape.size();
      if (piece.origin.size() != rank || piece.extent.size() != rank || find_axes(listed, "global_shape") != whole ||
          dtype_named(listed.attribute("dtype").text()) != tensor.dtype) {
        malformed(region_text(piece.origin, piece.extent), " in ", quote(file),
                  " differs in dtype, rank or whole shape from the first piece, of ", tensor.dtype.name, ' ',
                  shape_text(tensor.shape));
      }
      for (std::size_t axis = 0; !whole && axis < rank; ++axis)
        tensor.shape[axis] = std::max(tensor.shape[axis], checked_add(piece.origin[axis], piece.extent[axis]));
      const bool is_empty = piece.range.empty() ? element_count(piece.extent) == 0 : piece.range[0] == piece.range[1];
      if (!is_empty && !file.empty()) metadata_.pieces_by_file[std::string{file}].push_back(std::move(piece));
    }
    metadata_.tensors.push_back(std::move(tensor));
  }

  pickle::Allowance& allowance_;
  const Session& session_;
  FlexMetadata metadata_;
  std::map<Place, std::string_view> file_of_;
  std::unordered_map<std::string_view, Object> keys_of_;
};

}  // namespace

bool starts_like_flex_metadata(std::string_view head) {
  // The class of the outermost object comes right after the header.
  constexpr std::size_t latest_start = 16;
  return starts_like_a_pickle(head) && std::any_of(metadata_modules.begin(), metadata_modules.end(),
                                                   [head](const char* name) { return head.find(name) < latest_start; });
}

FlexMetadata read_flex_metadata(const Source& file, const Session& session) {
  Cursor cursor{file};
  const pickle::Pickle pickle{cursor, session};
  return MetadataReader{pickle.allowance(), session}.read(pickle.root());
}

}  // namespace ferry::paddle
