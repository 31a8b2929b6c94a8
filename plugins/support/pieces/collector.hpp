// Gathering the pieces of tensors from many files.
#pragma once

#include <deque>
#include <unordered_map>

#include "ferry/catalog.hpp"

namespace ferry::pieces {

/// A box of a tensor, as one rank saved it. The views are copied.
struct Piece {
  std::string_view name;
  Dtype dtype;
  ShapeView origin;
  ShapeView extent;
  std::optional<ShapeView> whole = {};  ///< The tensor's shape, if the file says. Else it is what the pieces reach.
};

/// What two pieces with the same box are.
enum class Repeats { overlap, replicas };

/// Checks that the pieces of each tensor agree on its dtype, rank and shape. The core checks holes and overlaps.
/// Tensors keep the order in which they were first seen.
class Collector {
 public:
  explicit Collector(Repeats repeats) : repeats_(repeats) {}

  /// Says what a tensor is, for a format that lists them apart from their pieces. `source` is that list.
  void declare(std::string_view name, const Dtype& type, ShapeView shape, const Source& source);
  /// The origin and extent of `stored` are within the piece; empty ones mean all of it.
  void add(const Piece& piece, const Chunk& stored);
  /// Only the row-major elements [start, stop) of the piece, which lie one after another in `stored`.
  void add_range(const Piece& piece, std::uint64_t start, std::uint64_t stop, const Chunk& stored);

  std::size_t tensor_count() const { return tensors_.size(); }

  /// Adds the tensors, and forgets them. Of replicas, the first is kept.
  void move_to(Catalog& catalog);

 private:
  struct Stored {
    Source source;
    std::uint64_t byte_offset;
    std::size_t first_axis;  ///< Of its origin, its extent and any strides, in Tensor::axes.
    std::uint32_t flags;
    bool is_strided;
  };

  /// The piece that first said something, for the error when another disagrees.
  struct Witness {
    Source source;
    std::string region;
  };

  struct Tensor {
    std::string name;
    std::string dtype_name;
    Dtype dtype;
    Shape shape;
    Witness first;
    std::optional<Witness> declared = {};
    std::vector<Stored> chunks = {};
    Shape axes = {};
  };

  Tensor& admit(const Piece& piece, const Source& source);
  static void store(Tensor& tensor, const Piece& piece, const Chunk& stored);
  void add_chunks(const Tensor& tensor, std::size_t index, Catalog& catalog) const;

  Repeats repeats_;
  std::deque<Tensor> tensors_;
  std::unordered_map<std::string_view, Tensor*> by_name_;
};

}  // namespace ferry::pieces
