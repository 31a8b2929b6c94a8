#include "assembly.hpp"

#include "common/json_reader.hpp"
#include "safetensors/sharding.hpp"

namespace ferry::hf_shards {

using safetensors::Contents;
using safetensors::Entry;

std::unique_ptr<Contents> Assembly::read_header(const Source& file, const std::string& path) const {
  const auto read = [&] {
    if (file.read(0, std::min<std::uint64_t>(file.size(), 4)) == "PK\3\4") {
      throw Error(Errc::malformed, "torch wrote a value that is no tensor in front of the safetensors header",
                  "save only tensors with HuggingFaceStorageWriter, or all of the state with FileSystemWriter");
    }
    return std::make_unique<Contents>(file, catalog_);
  };
  return within([&] { return "in " + quote(path); }, read);
}

bool Assembly::declare_from_merged(const std::string& path) {
  const Source file = catalog_.open_file(path);
  const auto contents = read_header(file, path);
  const safetensors::Header& header = contents->header();
  if (!header.metadata.empty()) return false;
  for (const Entry& entry : header.entries) collector_.declare(entry.name, entry.dtype, header.shape_of(entry), file);
  return true;
}

void Assembly::declare_listed(const std::string& json, const Source& file) {
  const Value listed = read_json(json, catalog_.limit(Limit::objects));
  if (!listed.is(Value::Kind::dict)) malformed("it is no JSON object");
  for (std::size_t at = 0; at < listed.entry_count(); ++at) {
    const std::vector<Value>& fields = listed.value_at(at).items;
    const auto type = fields.size() < 2 ? std::nullopt : standard_dtype(fields[0].text);
    const auto shape = type ? safetensors::naturals_of(fields[1]) : std::nullopt;
    if (!shape) malformed("it gives tensor ", quote(listed.key_at(at).text), " no dtype and shape");
    collector_.declare(listed.key_at(at).text, *type, *shape, file);
  }
}

void Assembly::take_file_count(const std::string* text) {
  const auto count = text == nullptr ? std::nullopt : parse_number<std::uint64_t>(*text);
  if (text != nullptr && !count) malformed("metadata ", quote(safetensors::ranks_key), " is no number");
  if (!first_path_.empty() && count != file_count_) {
    throw Error(Errc::malformed, concat("it and ", quote(first_path_), " come from saves with different ranks"),
                "remove the files of the older save");
  }
  file_count_ = count;
}

void Assembly::merge_metadata(const safetensors::Header& header) {
  for (const auto& [key, value] : header.metadata) {
    if (safetensors::is_sharding_metadata(key)) continue;
    const auto [first, is_new] = metadata_.try_emplace(key, value);
    if (is_new) catalog_.set_metadata(key, Value::string(value));
    if (first->second != value)
      catalog_.warn(concat("the files disagree on metadata ", quote(key), "; kept the first"));
  }
}

void Assembly::add(const std::string& path, pieces::Cuts* cuts) {
  const Source file = catalog_.open_file(path);
  const auto contents = read_header(file, path);
  const auto origins = within([&] { return "in " + quote(path); },
                              [&] {
                                take_file_count(contents->find_metadata(safetensors::ranks_key));
                                return safetensors::Origins{*contents, catalog_};
                              });
  if (first_path_.empty()) first_path_ = path;
  if (const std::string* listed = contents->find_metadata(safetensors::tensors_key)) {
    within([&] { return concat("in ", quote(path), ": metadata ", quote(safetensors::tensors_key)); },
           [&] { declare_listed(*listed, file); });
  }
  const safetensors::Header& header = contents->header();
  merge_metadata(header);
  for (const Entry& entry : header.entries) {
    const pieces::Piece piece{entry.name, entry.dtype, origins.of(entry), header.shape_of(entry)};
    collector_.add(piece, contents->chunk_of(entry));
    if (cuts != nullptr && !file_count_) pieces::add_piece(*cuts, piece);
  }
  catalog_.check_limit(Limit::tensors, collector_.tensor_count(), "the number of tensors");
}

}  // namespace ferry::hf_shards
