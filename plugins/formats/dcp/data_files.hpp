// The .distcp files: torch.save archives end to end, and in one variant a safetensors file after them.
#pragma once

#include <unordered_map>
#include <variant>

#include "metadata.hpp"
#include "pieces/collector.hpp"
#include "safetensors/sharding.hpp"
#include "tensor_items.hpp"

namespace ferry::dcp {

/// Places must be asked for in their order, which opens each file once and shows any two that overlap.
class DataFiles {
 public:
  /// `folder` is empty, or ends in a slash.
  DataFiles(Catalog& catalog, std::string folder)
      : catalog_(catalog), folder_(std::move(folder)), tensor_items_(catalog) {}

  /// Fails unless it is stored as the metadata lists it.
  pieces::Replica find_piece(const Place& place, const pieces::Piece& piece);
  /// A value that is no tensor, as a checkpoint if torch.save wrote it, or else as its bytes.
  std::variant<ChildCheckpoint, Value> read_value(const Place& place);
  void scan(const Place& place, bool is_tensor);

 private:
  struct Blob {
    Blob(const Source& file, std::uint64_t start, const Session& session);
    Chunk chunk_of(const pieces::Piece& piece) const;

    std::uint64_t offset;
    safetensors::Contents contents;
    safetensors::Origins origins;
    std::unordered_map<std::string_view, const safetensors::Entry*> entries;
  };

  void move_to(const Place& place);
  // The next two are for the file that was moved to.
  /// Null unless a safetensors file starts at the place.
  const Blob* blob_at(const Place& place);
  Source item_at(const Place& place);
  /// For an item that is parsed whole, and so may not expand as far as tensor data.
  void admit_value(const Place& place, const Source& item);
  std::string in_file() const { return "in " + quote(path_); }

  Catalog& catalog_;
  std::string folder_;
  TensorItems tensor_items_;
  std::string path_;
  Source file_;
  std::uint64_t used_up_to_ = 0;
  std::unique_ptr<Blob> blob_;
  // Of the compressed values that are no tensors.
  std::uint64_t stored_value_bytes_ = 0;
  std::uint64_t unpacked_value_bytes_ = 0;
};

}  // namespace ferry::dcp
