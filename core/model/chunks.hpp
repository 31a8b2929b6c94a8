// The stored pieces of one tensor.
#pragma once

#include <functional>

#include "ferry/dtype.hpp"
#include "io/source.hpp"

namespace ferry::core {

struct Box {
  Shape origin;
  Shape extent;

  static Box all_of(const Shape& shape) { return {Shape(shape.size()), shape}; }
  /// "shape [2, 3] at [4, 0]"
  std::string text() const { return concat("shape ", shape_text(extent), " at ", shape_text(origin)); }
  std::string as_region() const { return region_text(origin, extent); }
  bool meets(const Box& other) const;
  /// The two must meet.
  Box shared_with(const Box& other) const;
  friend bool operator==(const Box&, const Box&) = default;
};

/// Empty vectors mean the whole tensor and row-major order, so a plain tensor allocates nothing for them.
struct Chunk {
  const Source* source = nullptr;
  std::uint64_t byte_offset = 0;
  std::uint32_t flags = 0;
  Box box = {};        ///< In elements.
  Shape strides = {};  ///< In blocks.
};

class Chunks {
 public:
  std::size_t size() const { return chunks_.size(); }
  bool empty() const { return chunks_.empty(); }
  const Chunk& operator[](std::size_t index) const { return chunks_[index]; }
  const Chunk& front() const { return chunks_.front(); }
  auto begin() const { return chunks_.begin(); }
  auto end() const { return chunks_.end(); }

  void push_back(Chunk chunk) {
    tree_.reset();
    chunks_.push_back(std::move(chunk));
  }

  /// Makes `for_each_in` take time in step with what it finds. The chunks must not overlap.
  void build_index();
  /// Visits the index of each chunk that meets the box, which is in elements.
  void for_each_in(const Box& box, const std::function<void(std::size_t)>& visit) const;

 private:
  class Tree;

  std::vector<Chunk> chunks_;
  std::shared_ptr<const Tree> tree_;
};

}  // namespace ferry::core
