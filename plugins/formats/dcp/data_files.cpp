#include "data_files.hpp"

#include "zip/archive.hpp"

namespace ferry::dcp {
namespace {

constexpr const char* item_format = "torch-zip";

std::string first_bytes(const Source& source, std::uint64_t offset = 0) {
  constexpr std::uint64_t count = 16;
  return offset >= source.size() ? "" : source.read(offset, std::min(source.size() - offset, count));
}

bool is_zip(const Source& item) { return zip::first_name(first_bytes(item)).has_value(); }

bool same(ShapeView one, ShapeView other) { return std::equal(one.begin(), one.end(), other.begin(), other.end()); }

void require_as_listed(const pieces::Piece& piece, const Dtype& type, ShapeView shape) {
  if (type == piece.dtype && same(shape, piece.extent)) return;
  throw Error(Errc::malformed,
              concat("it should be ", quote(piece.dtype.name), ", but is stored as ", quote(type.name), " of shape ",
                     shape_text(shape)),
              "the files may come from different saves; take them all from one");
}

}  // namespace

Chunk DataFiles::Blob::chunk_of(const pieces::Piece& piece) const {
  const auto found = entries.find(piece.name);
  if (found == entries.end() || !same(origins.of(*found->second), piece.origin)) {
    throw Error(Errc::malformed, "the safetensors header there lacks it",
                "the files may come from different saves; also, torch's safetensors variant keeps only one of a "
                "rank's pieces of a tensor");
  }
  require_as_listed(piece, found->second->dtype, contents.header().shape_of(*found->second));
  return contents.chunk_of(*found->second);
}

DataFiles::Blob::Blob(const Source& file, std::uint64_t start, const Session& session)
    : offset(start), contents(file.window(start, file.size() - start), session), origins(contents, session) {
  for (const safetensors::Entry& entry : contents.header().entries) entries.emplace(entry.name, &entry);
}

void DataFiles::move_to(const Place& place) {
  if (file_ && std::string_view{path_}.substr(folder_.size()) == place.file) return;
  // An item is taken as bytes if it is no archive, so naming ".env" or ".git/config" would copy that file.
  for (const std::string_view part : split(place.file, '/')) {
    if (part.starts_with('.') && part != "." && part != "..") {
      throw Error(Errc::denied, concat("the data file ", quote(place.file), " is hidden"),
                  "torch writes no such name; get the checkpoint from a source that you trust");
    }
  }
  path_ = concat(folder_, place.file);
  file_ = {};
  file_ = catalog_.open_file(path_);
  used_up_to_ = 0;
  blob_.reset();
}

const DataFiles::Blob* DataFiles::blob_at(const Place& place) {
  if (blob_ && blob_->offset == place.offset) return blob_.get();
  if (place.is_compressed || place.offset < used_up_to_) return nullptr;
  const std::string head = first_bytes(file_, place.offset);
  if (zip::first_name(head) || !safetensors::starts_like_header(head)) return nullptr;
  blob_ = std::make_unique<Blob>(file_, place.offset, catalog_);
  used_up_to_ = file_.size();
  return blob_.get();
}

Source DataFiles::item_at(const Place& place) {
  file_.require(place.offset, place.length, "its item");
  if (place.offset < used_up_to_) malformed("its item at offset ", place.offset, " overlaps another");
  used_up_to_ = place.offset + place.length;
  const Source stored = file_.window(place.offset, place.length);
  // A frame does not record its size, and the archive in it is read from the end.
  return place.is_compressed ? stored.decoded("zstd", FERRY_UNKNOWN_SIZE) : stored;
}

pieces::Replica DataFiles::find_piece(const Place& place, const pieces::Piece& piece) {
  const auto where = [&] {
    return concat("tensor ", quote(piece.name), ": ", region_text(piece.origin, piece.extent));
  };
  within(where, [&] { move_to(place); });
  const auto find = [&]() -> pieces::Replica {
    if (const Blob* blob = blob_at(place)) {
      const Chunk chunk = blob->chunk_of(piece);
      return {piece.dtype, {piece.extent.begin(), piece.extent.end()}, chunk.source, chunk.byte_offset};
    }
    pieces::Replica stored = tensor_items_.read(item_at(place));
    require_as_listed(piece, stored.dtype, stored.shape);
    return stored;
  };
  return within([&] { return concat(where(), ' ', in_file()); }, find);
}

void DataFiles::admit_value(const Place& place, const Source& item) {
  if (!place.is_compressed) return;
  stored_value_bytes_ += place.length;
  pickle::check_unpacking(stored_value_bytes_, unpacked_value_bytes_ += item.size(), catalog_);
}

std::variant<ChildCheckpoint, Value> DataFiles::read_value(const Place& place) {
  move_to(place);
  const Source item = within([&] { return in_file(); }, [&] { return item_at(place); });
  admit_value(place, item);
  if (is_zip(item)) return catalog_.open_child(item, path_, item_format);
  catalog_.check_limit(Limit::header_bytes, item.size(), "its size");
  return Value::with_text(Value::Kind::bytes, item.read_all());
}

void DataFiles::scan(const Place& place, bool is_tensor) {
  move_to(place);
  const Source item = within([&] { return in_file(); },
                             [&] { return is_tensor && blob_at(place) != nullptr ? Source{} : item_at(place); });
  if (!item) return;
  if (!is_tensor || !is_zip(item)) admit_value(place, item);
  // torch.load takes what is no archive for a pickle.
  catalog_.open_child(item, path_, is_zip(item) ? item_format : "pickle");
}

}  // namespace ferry::dcp
