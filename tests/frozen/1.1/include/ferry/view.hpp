// Slicing, permuting, reshaping and joining tensors without copying them. A view is a list of chunks, and each
// operation only rewrites that list; the core moves the bytes when the result is read.
#pragma once

#include <numeric>

#include "ferry/catalog.hpp"

namespace ferry {

/// Valid during the call whose catalog it was made with. A view of a quantised type cannot cut through its blocks,
/// which run along the last axis.
class View {
 public:
  /// All of a tensor of a transform's input or operand, or of a child.
  View(Catalog& catalog, const CheckpointView& checkpoint, std::size_t index) : catalog_(&catalog) {
    const TensorInfo tensor = checkpoint.tensor(index);
    if (!tensor.has_data) throw Error(Errc::unsupported, concat("tensor ", quote(tensor.name), " has no data"));
    dtype_ = stored_dtype_ = tensor.dtype;
    shape_.assign(tensor.shape.begin(), tensor.shape.end());
    location_ = tensor.location;
    if (tensor.is_cast) {
      const auto [source, stored_dtype] = checkpoint.float_source(index);
      stored_dtype_ = stored_dtype;
      add_piece({source});
    }
    for (std::size_t chunk = 0; chunk < tensor.chunk_count; ++chunk) add_piece(checkpoint.chunk(index, chunk));
  }

  /// Of dense, row-major bytes, such as a Tiled computes.
  View(Catalog& catalog, const Dtype& type, Shape shape, const Source& source)
      : catalog_(&catalog), dtype_(type), stored_dtype_(type), shape_(std::move(shape)) {
    add_piece({source});
  }

  const Dtype& dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  /// `count` entries of an axis, from `begin` on.
  View slice(std::size_t axis, std::uint64_t begin, std::uint64_t count) const {
    require_axis(axis);
    if (begin > shape_[axis] || count > shape_[axis] - begin)
      refuse("has no ", count, " entries from ", begin, " on along axis ", axis);
    const std::uint64_t block = block_along(axis);
    if (begin % block != 0 || count % block != 0) refuse("cannot be cut through its blocks of ", block);
    View part = with_shape(shape_);
    part.shape_[axis] = count;
    for (const Piece& piece : pieces_) {
      const std::uint64_t from = std::max(begin, piece.origin[axis]);
      const std::uint64_t to = std::min(begin + count, piece.origin[axis] + piece.extent[axis]);
      if (from >= to) continue;
      Piece& cut = part.pieces_.emplace_back(piece);
      cut.byte_offset += (from - piece.origin[axis]) / block * piece.strides[axis] * stored_dtype_.block_bytes;
      cut.origin[axis] = from - begin;
      cut.extent[axis] = to - from;
    }
    return part;
  }

  /// Axis `i` of the result is axis `axes[i]` of this view, as in torch. {1, 0} transposes a matrix.
  View permute(const std::vector<std::size_t>& axes) const {
    std::vector<std::size_t> in_order(shape_.size());
    std::iota(in_order.begin(), in_order.end(), 0);
    if (!std::is_permutation(axes.begin(), axes.end(), in_order.begin(), in_order.end()))
      refuse("can only be permuted by naming each of its axes once");
    if (dtype_.block_elements > 1 && axes.back() != in_order.back()) refuse("must keep its blocks on the last axis");
    const auto permuted = [&axes](const Shape& values) {
      Shape moved;
      for (const std::size_t axis : axes) moved.push_back(values[axis]);
      return moved;
    };
    View result = with_shape(permuted(shape_));
    for (const Piece& piece : pieces_) {
      result.pieces_.push_back({piece.source, piece.byte_offset, piece.flags, permuted(piece.origin),
                                permuted(piece.extent), permuted(piece.strides)});
    }
    return result;
  }

  /// The same elements, in row-major order, in another shape.
  View reshape(const Shape& shape) const {
    if (element_count(shape) != element_count(shape_)) refuse("cannot be reshaped to ", shape_text(shape));
    View result = with_shape(shape);
    for (const Piece& piece : pieces_) {
      std::optional<Piece> reshaped = reshape_piece(piece, result);
      if (!reshaped) return gathered(stored_dtype_, shape);
      result.pieces_.push_back(std::move(*reshaped));
    }
    return result;
  }

  /// The entries of the first axis with these indices, in this order. An index may repeat.
  View gather_rows(std::span<const std::uint64_t> rows) const {
    std::vector<View> runs{slice(0, 0, 0)};
    for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
      for (end = begin + 1; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
      runs.push_back(slice(0, rows[begin], end - begin));
    }
    return concatenate(runs, 0);
  }

  /// With zeros after its entries along an axis, until there are `size`.
  View padded(std::size_t axis, std::uint64_t size) const {
    struct Zeros final : ComputedBytes {
      void read(std::uint64_t /*offset*/, std::span<std::byte> buffer) const override {
        std::fill(buffer.begin(), buffer.end(), std::byte{});
      }
    };
    require_axis(axis);
    if (size < shape_[axis]) refuse("cannot be padded to ", size, " entries along axis ", axis);
    if (size == shape_[axis]) return *this;
    Shape padding = shape_;
    padding[axis] = size - shape_[axis];
    const Source zeros = catalog_->compute(byte_size(dtype_, padding), {}, std::make_unique<Zeros>());
    return concatenate({*this, View{*catalog_, dtype_, padding, zeros}}, axis);
  }

  /// Joins views of one dtype along an axis, on which alone their shapes may differ.
  static View concatenate(const std::vector<View>& parts, std::size_t axis) {
    if (parts.empty()) throw Error(Errc::invalid_argument, "there are no tensors to join");
    parts.front().require_axis(axis);
    View whole = parts.front().with_shape(parts.front().shape_);
    whole.shape_[axis] = 0;
    whole.stored_dtype_ = common_stored_dtype(parts);
    for (const View& part : parts) {
      Shape across = part.shape_;
      if (axis < across.size()) across[axis] = whole.shape_[axis];
      if (part.dtype_ != whole.dtype_ || across != whole.shape_)
        part.refuse("cannot be joined along axis ", axis, " to one of ", parts.front().text());
      const bool is_stored_alike = part.stored_dtype_ == whole.stored_dtype_;
      std::vector<Piece> pieces =
          is_stored_alike ? part.pieces_ : part.gathered(whole.stored_dtype_, part.shape_).pieces_;
      for (Piece& piece : pieces) {
        piece.origin[axis] += whole.shape_[axis];
        whole.pieces_.push_back(std::move(piece));
      }
      whole.shape_[axis] = checked_add(whole.shape_[axis], part.shape_[axis]);
    }
    return whole;
  }

  /// Joins views of one dtype and shape along a new axis.
  static View stack(std::vector<View> parts, std::size_t axis) {
    for (View& part : parts) {
      Shape shape = part.shape_;
      if (axis > shape.size()) part.refuse("has no place for a new axis ", axis);
      shape.insert(shape.begin() + std::ptrdiff_t(axis), 1);
      part = part.reshape(shape);
    }
    return concatenate(parts, axis);
  }

  /// The same floats as another float type. They are rounded once, to the last type that they get.
  View rounded_to(const Dtype& type) const {
    if (!is_castable(dtype_) || !is_castable(type)) refuse("cannot be cast to ", printable(type.name));
    View result = *this;
    result.dtype_ = type;
    return result;
  }

  /// Whether the values have yet to be rounded to `dtype()`, and are more precise if they are read as another type.
  bool is_rounding() const { return dtype_ != stored_dtype_; }

  /// Its values as dense, row-major bytes.
  Source bytes() const { return dense_source(dtype_); }

  /// Adds it to the catalog as a tensor, and returns that tensor's index. By default it has its first input's location.
  std::size_t add_as(std::string_view name, std::optional<std::string_view> location = {}) const {
    const std::size_t tensor = catalog_->add_tensor({name, stored_dtype_, shape_, location.value_or(location_)});
    for (const Piece& piece : pieces_) catalog_->add_chunk(tensor, piece.as_chunk());
    if (is_rounding()) catalog_->round_tensor(tensor, dtype_);
    return tensor;
  }

 private:
  /// A Chunk with all its axes spelled out. Strides are in blocks.
  struct Piece {
    Source source;
    std::uint64_t byte_offset;
    std::uint32_t flags;
    Shape origin;
    Shape extent;
    Shape strides;

    Chunk as_chunk() const { return {source, byte_offset, strides, origin, extent, flags}; }
  };

  View() = default;

  /// A view like this one that has no pieces yet.
  View with_shape(Shape shape) const {
    View empty;
    empty.catalog_ = catalog_;
    empty.dtype_ = dtype_;
    empty.stored_dtype_ = stored_dtype_;
    empty.location_ = location_;
    empty.shape_ = std::move(shape);
    empty.require_whole_blocks();
    return empty;
  }

  void add_piece(const Chunk& chunk) {
    require_whole_blocks();
    if (element_count(shape_) == 0) return;
    const auto or_else = [](ShapeView given, const Shape& otherwise) {
      return given.empty() ? otherwise : Shape{given.begin(), given.end()};
    };
    const Shape extent = or_else(chunk.extent, shape_);
    pieces_.push_back({chunk.source, chunk.byte_offset, chunk.flags, or_else(chunk.origin, Shape(shape_.size())),
                       extent, or_else(chunk.strides, dense_strides(in_blocks(extent)))});
  }

  std::uint64_t block_along(std::size_t axis) const { return axis + 1 == shape_.size() ? dtype_.block_elements : 1; }
  Shape in_blocks(Shape elements) const {
    if (!elements.empty()) elements.back() /= dtype_.block_elements;
    return elements;
  }

  // A reshape splits and merges neighbouring axes, so the two shapes fall into groups with equal products:
  //
  //   [6, 4, 10] -> [2, 3, 40]      groups: 6 -> 2 x 3, and 4 x 10 -> 40
  //
  // A piece survives if, in each group, its elements form one evenly spaced run that is also a box of the new axes.
  std::optional<Piece> reshape_piece(const Piece& piece, const View& result) const {
    const Shape from = in_blocks(shape_);
    const Shape to = in_blocks(result.shape_);
    const Shape origin = in_blocks(piece.origin);
    const Shape extent = in_blocks(piece.extent);
    Piece made{piece.source,     piece.byte_offset,   piece.flags,
               Shape(to.size()), Shape(to.size(), 1), Shape(to.size(), 1)};
    std::size_t old_axis = from.size();
    std::size_t new_axis = to.size();
    while (old_axis > 0 && new_axis > 0) {
      std::uint64_t old_size = 1;
      std::uint64_t new_size = 1;
      std::uint64_t first = 0;   // Of the run, within the group.
      std::uint64_t length = 1;  // Of the run.
      std::uint64_t stride = 1;
      const std::size_t group_end = new_axis;
      do {
        if (old_axis == 0 || (old_size > new_size && new_axis > 0)) {
          new_size *= to[--new_axis];
          continue;
        }
        --old_axis;
        if (extent[old_axis] > 1) {
          if (length != old_size || (length > 1 && piece.strides[old_axis] != stride * length)) return std::nullopt;
          if (length == 1) stride = piece.strides[old_axis];
          length *= extent[old_axis];
        }
        first += origin[old_axis] * old_size;
        old_size *= from[old_axis];
      } while (old_size != new_size);

      for (std::size_t axis = group_end; axis-- > new_axis;) {
        made.origin[axis] = first % to[axis];
        made.extent[axis] = std::min(length, to[axis]);
        made.strides[axis] = stride;
        if (made.origin[axis] + made.extent[axis] > to[axis] || length % made.extent[axis] != 0) return std::nullopt;
        first /= to[axis];
        length /= made.extent[axis];
        stride *= made.extent[axis];
      }
    }
    if (!to.empty()) {
      made.origin.back() *= dtype_.block_elements;
      made.extent.back() *= dtype_.block_elements;
    }
    return made;
  }

  Source dense_source(const Dtype& type) const {
    std::vector<ferry_chunk> chunks;
    std::vector<const ferry_chunk*> pointers;
    chunks.reserve(pieces_.size());
    pointers.reserve(pieces_.size());
    for (const Piece& piece : pieces_) pointers.push_back(&chunks.emplace_back(to_c(piece.as_chunk())));
    const ferry_tensor tensor = to_c(TensorInfo{"view", stored_dtype_, shape_});
    const ferry_source* source = nullptr;
    check(catalog_->host()->source_gather(catalog_->handle(), &tensor, pointers.data(), pointers.size(),
                                          to_c(type == stored_dtype_ ? "" : type.name), &source));
    return {catalog_->host(), source};
  }

  /// For what no edit of the pieces can express: one piece over the dense bytes, which the core gathers when read.
  View gathered(const Dtype& stored_dtype, const Shape& shape) const {
    View result = with_shape(shape);
    result.stored_dtype_ = stored_dtype;
    result.add_piece({dense_source(stored_dtype)});
    return result;
  }

  /// Floats of one dtype may be stored in several, if some are still to be rounded. This type holds them all exactly.
  static Dtype common_stored_dtype(const std::vector<View>& parts) {
    Dtype common = parts.front().stored_dtype_;
    for (const View& part : parts) {
      if (part.stored_dtype_ == common || part.dtype_ != parts.front().dtype_) continue;
      common = common == dtype::f64 || part.stored_dtype_ == dtype::f64 ? dtype::f64 : dtype::f32;
    }
    return common;
  }

  std::string text() const { return concat(printable(dtype_.name), shape_text(shape_)); }
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    throw Error(Errc::invalid_argument, concat("a tensor of ", text(), ' ', parts...));
  }
  void require_axis(std::size_t axis) const {
    if (axis >= shape_.size()) refuse("has no axis ", axis);
  }
  void require_whole_blocks() const {
    if ((shape_.empty() ? 1 : shape_.back()) % dtype_.block_elements != 0) refuse("has rows that end inside a block");
  }

  Catalog* catalog_ = nullptr;
  Dtype dtype_;
  Dtype stored_dtype_;  ///< Of the pieces. It differs from `dtype_` while floats are still to be rounded.
  Shape shape_;
  std::string_view location_;
  std::vector<Piece> pieces_;
};

}  // namespace ferry
