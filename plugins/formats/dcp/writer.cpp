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

void Writer::lay_out(Layout& layout) {
  pieces::start_rank_folder(layout, {"__*.metadata", "__*_*.distcp"});
  const CheckpointView checkpoint = layout.checkpoint();
  const std::vector<Leaf> leaves = flatten(layout);
  Metadata metadata{{}, {}, {}, strings_of(checkpoint)};
  std::vector<std::optional<std::size_t>> entry_of(checkpoint.size());
  for (const Leaf& leaf : leaves) {
    const auto tensor = leaf.entry.dtype ? checkpoint.find(leaf.entry.name) : std::nullopt;
    if (tensor) entry_of[*tensor] = metadata.entries.size();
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
      const std::optional<std::size_t> entry = entry_of[piece.tensor];
      if (entry && !is_needless) add(*entry, piece, torch::dump_piece(layout, piece), {&piece, 1});
    }
  }
  std::stable_sort(metadata.items.begin(), metadata.items.end(),
                   [](const Item& one, const Item& other) { return one.entry < other.entry; });
  layout.create_file(metadata_name).append(metadata_pickle(metadata));
}

void Writer::finish(Layout& /*layout*/) { archives_.finish(); }

}  // namespace ferry::dcp
