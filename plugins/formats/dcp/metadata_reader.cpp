#include <unordered_map>

#include "metadata.hpp"
#include "pickle/pickle.hpp"
#include "pieces/collector.hpp"
#include "torch/dtypes.hpp"

namespace ferry::dcp {
namespace {

using pickle::Kind;
using pickle::Object;
using Files = std::set<std::string, std::less<>>;

/// Empty also if the field is None.
std::optional<Object> find_field(Object instance, std::string_view name) {
  const auto found = instance.state().find(name);
  return found && found->is(Kind::none) ? std::nullopt : found;
}

Object field(Object instance, std::string_view name) {
  if (const auto found = find_field(instance, name)) return *found;
  malformed("a ", quote(instance.maker()), " lacks its field ", quote(name));
}

template <class Visit>
void for_each_entry(Object dict, const Visit& visit) {
  if (dict.is(Kind::instance)) dict = dict.contents();
  if (!dict.is(Kind::dict) && !dict.is(Kind::none)) malformed("the pickle has something else where a dict belongs");
  for (std::size_t at = 0; dict.is(Kind::dict) && at < dict.size(); at += 2) visit(dict[at], dict[at + 1]);
}

pickle::Pickle read_pickle(const Source& file, const Session& session) {
  Cursor cursor{file};
  pickle::Pickle read{cursor, session};
  if (!read.root().is(Kind::instance) || !find_field(read.root(), "state_dict_metadata"))
    malformed("it is not the Metadata of torch.distributed.checkpoint");
  return read;
}

Place place_of(Object info, Files& files) {
  const std::string_view path = field(info, "relative_path").text();
  const auto known = files.find(path);
  Place place{known != files.end() ? *known : *files.emplace(path).first, field(info, "offset").natural(),
              field(info, "length").natural()};
  const auto transforms = find_field(info, "transform_descriptors");
  for (std::size_t at = 0; transforms && at < transforms->size(); ++at) {
    if (std::exchange(place.is_compressed, true) || !(*transforms)[at].equals("stream.zstd/1")) {
      throw Error(Errc::unsupported, "its items went through the extension " + quote((*transforms)[at].text()),
                  "only one pass of zstd is known; load it in torch and save it without extensions");
    }
  }
  return place;
}

Dtype dtype_of(Object properties) {
  const Object global = properties.state().is(Kind::tuple) ? properties.state()[0] : field(properties, "dtype");
  if (const torch::ElementType* type = torch::type_for_global(global.text())) return type->dtype;
  throw Error(Errc::unsupported, concat("the dtype ", quote(global.text()), " is not known"),
              "the file may need a newer TensorFerry");
}

class Reader {
 public:
  Reader(const Source& file, const Session& session) : session_(session), pickle_(read_pickle(file, session)) {}

  Metadata run() && {
    const Object root = pickle_.root();
    for_each_entry(field(root, "storage_data"), [&](Object index, Object info) {
      const auto offset = find_field(index, "offset");
      stored_.insert_or_assign(key_of(field(index, "fqn").text(), offset ? axes(*offset) : Shape{}), info);
    });
    // Another planner may keep anything there.
    if (const auto paths = find_field(root, "planner_data"); paths && paths->is(Kind::dict)) {
      for_each_entry(*paths, [&](Object name, Object keys) {
        if (name.is_text() && keys.is(Kind::tuple)) keys_of_.insert_or_assign(name.text(), keys);
      });
    }
    for_each_entry(field(root, "state_dict_metadata"), [&](Object name, Object described) {
      within_tensor(name.text(), [&] { add_entry(name.text(), described); });
    });
    if (const auto strings = find_field(root, strings_field)) add_strings(*strings);
    return std::move(metadata_);
  }

 private:
  std::string key_of(std::string_view name, const Shape& offsets) const {
    pickle_.allowance().spend_memory(name.size() + offsets.size() * sizeof(std::uint64_t));
    std::string key{char(offsets.size())};
    key.append(reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(std::uint64_t));
    return key += name;
  }

  Shape axes(Object numbers) const {
    Shape values = numbers.naturals();
    session_.check_limit(Limit::rank, values.size(), "a tensor's rank");
    return values;
  }

  std::vector<Value> keys_for(std::string_view name) const {
    const auto found = keys_of_.find(name);
    if (found == keys_of_.end()) return {Value::string(name)};
    std::vector<Value> keys;
    std::size_t length = 0;
    for (std::size_t at = 0; at < found->second.size(); ++at) {
      const Object key = found->second[at];
      keys.push_back(key.is_text() ? Value::string(key.text()) : Value::integer(key.integer()));
      length += keys.back().text.size() + 1;
      // The keys do not make up the name, so they are not the default planner's.
      if (length > name.size() + 1) return {Value::string(name)};
    }
    return keys;
  }

  void add_item(std::string_view name, const Shape& offsets, Shape origin, Shape extent) {
    const auto info = stored_.find(key_of(name, offsets));
    if (info == stored_.end()) {
      malformed(extent.empty() ? "it" : region_text(origin, extent), " is listed, but no file is said to hold it");
    }
    metadata_.items.push_back(
        {metadata_.entries.size() - 1, std::move(origin), std::move(extent), place_of(info->second, metadata_.files)});
  }

  void add_entry(std::string_view name, Object described) {
    pickle_.allowance().spend_text(name.size());
    Entry& entry = metadata_.entries.emplace_back(Entry{std::string{name}, keys_for(name)});
    pickle_.allowance().spend_values(entry.keys.size());
    if (described.maker().ends_with(".BytesStorageMetadata")) return add_item(name, {}, {}, {});
    const Dtype type = dtype_of(field(described, "properties"));
    session_.check_limit(Limit::tensors, ++tensor_count_, "the number of tensors");
    entry.dtype = type;
    entry.shape = in_elements(axes(field(described, "size")), type);
    const Object chunks = field(described, "chunks");
    for (std::size_t at = 0; at < chunks.size(); ++at) {
      const Shape offsets = axes(field(chunks[at], "offsets"));
      pickle_.allowance().spend_tensor(offsets.size());
      Shape extent = in_elements(axes(field(chunks[at], "sizes")), type);
      if (element_count(extent) > 0) add_item(name, offsets, in_elements(offsets, type), std::move(extent));
    }
  }

  void add_strings(Object dict) {
    for_each_entry(dict, [&](Object key, Object value) {
      pickle_.allowance().spend_text(key.byte_count() + value.byte_count());
      metadata_.strings.append(key.read_bytes(), Value::string(value.read_bytes()));
    });
  }

  const Session& session_;
  pickle::Pickle pickle_;
  std::unordered_map<std::string, Object> stored_;
  std::unordered_map<std::string_view, Object> keys_of_;
  std::uint64_t tensor_count_ = 0;
  Metadata metadata_;
};

}  // namespace

Metadata read_metadata(const Source& file, const Session& session) { return Reader{file, session}.run(); }

std::vector<std::pair<Place, bool>> read_places(const Source& file, Files& files, const Session& session) {
  const pickle::Pickle read = read_pickle(file, session);
  std::vector<std::pair<Place, bool>> places;
  for_each_entry(field(read.root(), "storage_data"), [&](Object index, Object info) {
    places.emplace_back(place_of(info, files), find_field(index, "offset").has_value());
  });
  return places;
}

}  // namespace ferry::dcp
