#include "pieces/collector.hpp"

#include <unordered_set>

#include "pieces/flat_range.hpp"

namespace ferry::pieces {
namespace {

constexpr std::string_view mixed_hint = "the files may come from different saves; take them all from one";

std::string place_text(std::string_view region, const Source& source) {
  return source ? concat(region, " in ", quote(source.file_name())) : std::string{region};
}

[[noreturn]] void refuse(const Piece& piece, const Source& source, const std::string& cause, std::string_view hint) {
  throw Error(Errc::malformed,
              concat("tensor ", quote(piece.name), ": ", place_text(region_text(piece.origin, piece.extent), source),
                     ' ', cause),
              std::string{hint});
}

bool same(ShapeView one, ShapeView other) { return std::equal(one.begin(), one.end(), other.begin(), other.end()); }

}  // namespace

Collector::Tensor& Collector::admit(const Piece& piece, const Source& source) {
  const std::size_t rank = piece.extent.size();
  if (piece.origin.size() != rank) refuse(piece, source, "does not have one offset for each axis", "");
  if (piece.whole && piece.whole->size() != rank)
    refuse(piece, source, "does not have the rank of the whole shape " + shape_text(*piece.whole), "");
  const auto witness = [&] { return Witness{source, region_text(piece.origin, piece.extent)}; };
  const auto conflict = [&](const std::string& here, const Witness& other, const std::string& there) {
    refuse(piece, source, concat("has ", here, ", but ", place_text(other.region, other.source), " has ", there),
           mixed_hint);
  };

  auto found = by_name_.find(piece.name);
  if (found == by_name_.end()) {
    tensors_.push_back({std::string{piece.name}, std::string{piece.dtype.name}, piece.dtype, Shape(rank), witness()});
    Tensor& added = tensors_.back();
    added.dtype.name = added.dtype_name;
    found = by_name_.emplace(added.name, &added).first;
  }
  Tensor& tensor = *found->second;
  if (piece.dtype != tensor.dtype) conflict("dtype " + quote(piece.dtype.name), tensor.first, quote(tensor.dtype.name));
  if (rank != tensor.shape.size()) conflict(concat("rank ", rank), tensor.first, concat("rank ", tensor.shape.size()));

  if (piece.whole && !tensor.declared) {
    tensor.declared = witness();
    tensor.shape.assign(piece.whole->begin(), piece.whole->end());
  } else if (piece.whole && !same(*piece.whole, tensor.shape)) {
    conflict("the whole shape " + shape_text(*piece.whole), *tensor.declared, shape_text(tensor.shape));
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (piece.origin[axis] > UINT64_MAX - piece.extent[axis]) refuse(piece, source, "overflows 64 bits", "");
    if (!tensor.declared) tensor.shape[axis] = std::max(tensor.shape[axis], piece.origin[axis] + piece.extent[axis]);
  }
  return tensor;
}

void Collector::store(Tensor& tensor, const Piece& piece, const Chunk& stored) {
  const ShapeView extent = stored.extent.empty() ? piece.extent : stored.extent;
  if (std::find(extent.begin(), extent.end(), 0) != extent.end()) return;
  tensor.chunks.push_back(
      {stored.source, stored.byte_offset, tensor.axes.size(), stored.flags, !stored.strides.empty()});
  for (std::size_t axis = 0; axis < extent.size(); ++axis)
    tensor.axes.push_back(piece.origin[axis] + (stored.origin.empty() ? 0 : stored.origin[axis]));
  tensor.axes.insert(tensor.axes.end(), extent.begin(), extent.end());
  tensor.axes.insert(tensor.axes.end(), stored.strides.begin(), stored.strides.end());
}

void Collector::declare(std::string_view name, const Dtype& type, ShapeView shape, const Source& source) {
  admit({name, type, Shape(shape.size()), shape, shape}, source);
}

void Collector::add(const Piece& piece, const Chunk& stored) { store(admit(piece, stored.source), piece, stored); }

void Collector::add_range(const Piece& piece, std::uint64_t start, std::uint64_t stop, const Chunk& stored) {
  Tensor& tensor = admit(piece, stored.source);
  const auto place = [&] {
    return concat("tensor ", quote(piece.name), ": ",
                  place_text(region_text(piece.origin, piece.extent), stored.source));
  };
  within(place, [&] {
    for (const Run& run : cut_range(piece.extent, start, stop)) {
      const std::uint64_t offset = checked_add(stored.byte_offset, byte_size(piece.dtype, {&run.first, 1}));
      store(tensor, piece, {stored.source, offset, {}, run.origin, run.extent, stored.flags});
    }
  });
}

void Collector::add_chunks(const Tensor& tensor, std::size_t index, Catalog& catalog) const {
  const std::size_t rank = tensor.shape.size();
  std::unordered_set<std::string_view> boxes;
  for (const Stored& stored : tensor.chunks) {
    const ShapeView axes = ShapeView{tensor.axes}.subspan(stored.first_axis);
    const std::string_view box{reinterpret_cast<const char*>(axes.data()), 2 * rank * sizeof(std::uint64_t)};
    if (repeats_ == Repeats::replicas && !boxes.insert(box).second) continue;
    const Chunk chunk{stored.source,    stored.byte_offset,       axes.subspan(2 * rank, stored.is_strided ? rank : 0),
                      axes.first(rank), axes.subspan(rank, rank), stored.flags};
    try {
      catalog.add_chunk(index, chunk);
    } catch (const Error& error) {
      // The core's message starts with the tensor, and the region belongs after that.
      const std::string_view cause = error.message();
      const std::string place = concat("tensor ", quote(tensor.name), ": ");
      throw Error(error.code(),
                  concat(place, place_text(region_text(chunk.origin, chunk.extent), chunk.source), ": ",
                         cause.substr(cause.starts_with(place) ? place.size() : 0)),
                  error.hint());
    }
  }
}

void Collector::move_to(Catalog& catalog) {
  by_name_.clear();
  for (; !tensors_.empty(); tensors_.pop_front()) {
    const Tensor& tensor = tensors_.front();
    add_chunks(tensor, catalog.add_tensor({tensor.name, tensor.dtype, tensor.shape}), catalog);
  }
}

}  // namespace ferry::pieces
