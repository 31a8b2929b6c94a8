#include "writer.hpp"

#include "flatten.hpp"
#include "pieces/rank_folder.hpp"
#include "torch/dump.hpp"

namespace ferry::dcp {
namespace {

constexpr std::uint64_t alignment = 64;

/// That a torch checkpoint is in the "pt" format goes without saying.
Value strings_of(const CheckpointView& checkpoint) {
  Value strings = checkpoint.metadata();
  const Value* format = strings.find("format");
  return strings.entry_count() == 1 && format != nullptr && format->text == "pt" ? Value::dict() : strings;
}

/// Calls `visit` with each part of a piece that has one index on each of its first `axis_count` axes.
template <class Visit>
void for_each_slab(const Piece& piece, std::size_t axis_count, const Visit& visit) {
  if (axis_count == 0 || element_count(piece.extent) == 0) return visit(piece);
  Shape origin{piece.origin.begin(), piece.origin.end()};
  Shape extent{piece.extent.begin(), piece.extent.end()};
  std::fill_n(extent.begin(), axis_count, 1);
  for (std::uint64_t slab = 0; slab < element_count(piece.extent.first(axis_count)); ++slab) {
    std::uint64_t rest = slab;
    for (std::size_t axis = axis_count; axis-- > 0; rest /= piece.extent[axis])
      origin[axis] = piece.origin[axis] + rest % piece.extent[axis];
    visit(Piece{piece.tensor, origin, extent});
  }
}

}  // namespace

Place Writer::append_item(const Layout& layout, Output file, const std::string& pickle,
                          std::span<const Piece> storages) {
  const std::uint64_t start = file.size();
  zip::Builder archive{file, alignment, true};
  archive.add_bytes("archive/data.pkl", pickle);
  for (std::size_t key = 0; key < storages.size(); ++key) {
    const Piece& piece = storages[key];
    const TensorInfo tensor = layout.checkpoint().tensor(piece.tensor);
    archive.add_piece(concat("archive/data/", key), piece,
                      piece.extent.empty() ? tensor.byte_size : byte_size(tensor.dtype, piece.extent));
  }
  archive.add_bytes("archive/version", "3\n");
  archives_.add(std::move(archive));
  return {{}, start, file.size() - start};
}

void Writer::lay_out(Layout& layout) { write(layout, flatten(layout)); }

void Writer::write(Layout& layout, const std::vector<Leaf>& leaves) {
  pieces::start_rank_folder(layout, {"__*.metadata", "__*_*.distcp"});
  const CheckpointView checkpoint = layout.checkpoint();
  Metadata metadata{{}, {}, {}, strings_of(checkpoint)};
  std::vector<std::vector<std::size_t>> entries_of(checkpoint.size());
  for (const Leaf& leaf : leaves) {
    const auto tensor = leaf.entry.dtype ? checkpoint.find(leaf.value.text) : std::nullopt;
    if (tensor) entries_of[*tensor].push_back(metadata.entries.size());
    metadata.entries.push_back(leaf.entry);
  }

  for (std::size_t part = 0; part < layout.part_count(); ++part) {
    const std::string& name = *metadata.files.insert(concat("__", part, "_0.distcp")).first;
    const Output file = layout.create_file(name);
    const auto add = [&](std::size_t entry, const Piece& box, const std::string& pickle,
                         std::span<const Piece> storages) {
      Place place = append_item(layout, file, pickle, storages);
      place.file = name;
      metadata.items.push_back(
          {entry, {box.origin.begin(), box.origin.end()}, {box.extent.begin(), box.extent.end()}, place});
    };
    for (std::size_t entry = 0; part == 0 && entry < leaves.size(); ++entry) {
      if (leaves[entry].entry.dtype) continue;
      const torch::Dump dump = torch::dump_value(layout, leaves[entry].value);
      std::vector<Piece> storages;
      storages.reserve(dump.storages.size());
      for (const std::size_t tensor : dump.storages) storages.push_back({tensor, {}, {}});
      add(entry, {}, dump.pickle, storages);
    }
    for (const Piece& piece : layout.pieces(part)) {
      // torch finds a chunk by its offsets, which an empty one may share with a full one.
      const bool is_needless = element_count(piece.extent) == 0 &&
                               (checkpoint.tensor(piece.tensor).byte_size > 0 || layout.part_of(piece.tensor) != part);
      if (is_needless) continue;
      for (const std::size_t entry : entries_of[piece.tensor]) {
        for_each_slab(piece, leaves[entry].stacked_axes, [&](const Piece& slab) {
          add(entry, slab, torch::dump_piece(layout, slab), {&slab, 1});
        });
      }
    }
  }
  std::stable_sort(metadata.items.begin(), metadata.items.end(),
                   [](const Item& one, const Item& other) { return one.entry < other.entry; });
  layout.create_file(metadata_name).append(metadata_pickle(metadata));
}

void Writer::finish(Layout& /*layout*/) { archives_.finish(); }

}  // namespace ferry::dcp
