#include "torch/sparse.hpp"

#include <mutex>

#include "ferry/process.hpp"

namespace ferry::torch {
namespace {

/// Its elements in row-major order, little-endian.
std::string load(const StoredTensor& tensor) {
  const std::uint64_t size = tensor.dtype.block_bytes;
  const std::uint64_t count = element_count(tensor.shape);
  if (!tensor.source || (tensor.flags & ~unsigned{FERRY_CHUNK_BIG_ENDIAN}) != 0 || tensor.dtype.block_elements != 1) {
    throw Error(Errc::unsupported, "a sparse tensor's indices or values are stored in an unusual way");
  }
  const Shape strides = tensor.strides.empty() ? dense_strides(tensor.shape) : tensor.strides;
  const std::string stored = tensor.source.read(tensor.byte_offset, strided_span(tensor.shape, strides) * size);
  std::string dense(checked_mul(count, size), '\0');
  for (std::uint64_t element = 0; element < count; ++element) {
    std::uint64_t offset = 0;
    std::uint64_t rest = element;
    for (std::size_t axis = strides.size(); axis-- > 0; rest /= tensor.shape[axis])
      offset += rest % tensor.shape[axis] * strides[axis];
    stored.copy(&dense[element * size], size, offset * size);
  }
  const auto part = std::ptrdiff_t(tensor.dtype.name.starts_with('C') ? size / 2 : size);
  for (auto at = dense.begin(); tensor.flags != 0 && at != dense.end(); at += part) std::reverse(at, at + part);
  return dense;
}

Shape load_indices(const StoredTensor& tensor) {
  if (tensor.dtype != dtype::i64 && tensor.dtype != dtype::i32)
    malformed("a sparse tensor's indices are ", printable(tensor.dtype.name));
  const std::string bytes = load(tensor);
  Shape indices;
  for (std::size_t at = 0; at < bytes.size(); at += tensor.dtype.block_bytes) {
    indices.push_back(std::uint64_t(tensor.dtype == dtype::i64 ? load_le<std::int64_t>(&bytes[at])
                                                               : load_le<std::int32_t>(&bytes[at])));
  }
  return indices;
}

void require(bool holds) {
  if (!holds) malformed("a sparse tensor's indices and values do not fit its shape");
}

template <class Number>
void add_as(char* sum, const char* more, std::uint64_t size) {
  for (std::uint64_t at = 0; at < size; at += sizeof(Number)) {
    const auto total = Number(load_le<Number>(sum + at) + load_le<Number>(more + at));
    std::memcpy(sum + at, &total, sizeof total);
  }
}

/// An index that appears twice means the sum of its values.
void add(const Dtype& type, char* sum, const char* more, std::uint64_t size) {
  if (type == dtype::f32 || type == dtype::c64) return add_as<float>(sum, more, size);
  if (type == dtype::f64 || type == dtype::c128) return add_as<double>(sum, more, size);
  if (type == dtype::i64) return add_as<std::uint64_t>(sum, more, size);
  if (type == dtype::i32) return add_as<std::uint32_t>(sum, more, size);
  if (type == dtype::i16) return add_as<std::uint16_t>(sum, more, size);
  if (type == dtype::i8 || type == dtype::u8) return add_as<std::uint8_t>(sum, more, size);
  if (type != dtype::boolean) {
    throw Error(Errc::unsupported, concat("a sparse ", printable(type.name), " tensor has repeated indices"),
                "call coalesce() on it and save it again");
  }
  for (std::uint64_t at = 0; at < size; ++at) sum[at] = sum[at] != 0 || more[at] != 0 ? 1 : 0;
}

/// Every layout comes down to runs of equal length. The values hold them back to back.
struct Runs {
  std::uint64_t length = 0;  ///< In elements.
  Shape starts;              ///< In the dense tensor.
};

Runs coordinate_runs(const StoredTensor& indices, const Shape& value_shape, const Shape& shape) {
  require(indices.shape.size() == 2 && indices.shape[0] <= shape.size());
  const std::uint64_t count = indices.shape[1];
  Shape expected{count};
  expected.insert(expected.end(), shape.begin() + std::ptrdiff_t(indices.shape[0]), shape.end());
  require(value_shape == expected);

  const Shape coordinates = load_indices(indices);
  const Shape strides = dense_strides(shape);
  Runs runs{element_count(ShapeView{expected}.subspan(1)), Shape(count)};
  for (std::size_t at = 0; at < coordinates.size(); ++at) {
    require(coordinates[at] < shape[at / count]);
    runs.starts[at % count] += coordinates[at] * strides[at / count];
  }
  return runs;
}

/// Shapes are (batch..., rows, columns, dense...), and the values' (batch..., count, [block rows, columns,] dense...).
Runs compressed_runs(std::string_view layout, std::span<const StoredTensor> parts, const Shape& shape) {
  const bool by_rows = layout.ends_with('r');
  const bool has_blocks = layout.ends_with("bsr") || layout.ends_with("bsc");
  const Shape& value_shape = parts[2].shape;
  require(!parts[1].shape.empty());
  const std::size_t batch_rank = parts[1].shape.size() - 1;
  require(shape.size() >= batch_rank + 2 && value_shape.size() + 1 == shape.size() + (has_blocks ? 2 : 0));
  const std::uint64_t height = has_blocks ? value_shape[batch_rank + 1] : 1;
  const std::uint64_t width = has_blocks ? value_shape[batch_rank + 2] : 1;
  const std::uint64_t count = parts[1].shape.back();
  const std::uint64_t batches = element_count(ShapeView{shape}.first(batch_rank));
  const std::uint64_t cell = element_count(ShapeView{shape}.subspan(batch_rank + 2));
  const std::uint64_t rows = shape[batch_rank];
  const std::uint64_t columns = shape[batch_rank + 1];
  require(rows % height == 0 && columns % width == 0);
  const std::uint64_t lines = by_rows ? rows / height : columns / width;

  const Shape bounds = load_indices(parts[0]);
  const Shape plain = load_indices(parts[1]);
  require(bounds.size() == checked_mul(batches, lines + 1) && plain.size() == checked_mul(batches, count) &&
          element_count(value_shape) == checked_mul(plain.size(), height * width * cell));
  Runs runs{width * cell, {}};
  for (std::uint64_t batch = 0; batch < batches; ++batch) {
    const ShapeView bound = ShapeView{bounds}.subspan(batch * (lines + 1), lines + 1);
    require(bound.front() == 0 && bound.back() == count && std::is_sorted(bound.begin(), bound.end()));
    for (std::uint64_t line = 0, at = 0; at < count; ++at) {
      while (bound[line + 1] <= at) ++line;
      const std::uint64_t row = by_rows ? line : plain[batch * count + at];
      const std::uint64_t column = by_rows ? plain[batch * count + at] : line;
      require(row < rows / height && column < columns / width);
      for (std::uint64_t inner = 0; inner < height; ++inner) {
        runs.starts.push_back(((batch * rows + row * height + inner) * columns + column * width) * cell);
      }
    }
  }
  return runs;
}

class DenseBytes final : public ComputedBytes {
 public:
  DenseBytes(std::string_view layout, std::vector<StoredTensor> parts, Shape shape)
      : layout_(layout), parts_(std::move(parts)), shape_(std::move(shape)) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    std::memset(buffer.data(), 0, buffer.size());
    if (element_count(parts_.back().shape) == 0) return;
    const Placed& placed = place();
    const std::uint64_t end = offset + buffer.size();
    auto run = std::partition_point(placed.runs.begin(), placed.runs.end(),
                                    [&](const Run& one) { return one.to + placed.run_bytes <= offset; });
    for (; run != placed.runs.end() && run->to < end; ++run) {
      const std::uint64_t begin = std::max(run->to, offset);
      std::memcpy(&buffer[begin - offset], &placed.values[run->from + begin - run->to],
                  std::min(run->to + placed.run_bytes, end) - begin);
    }
  }

 private:
  struct Run {
    std::uint64_t to;
    std::uint64_t from;
    bool operator<(const Run& other) const { return std::pair{to, from} < std::pair{other.to, other.from}; }
  };
  struct Placed {
    std::string values;
    std::uint64_t run_bytes;
    std::vector<Run> runs;
  };

  const Placed& place() const {
    const std::lock_guard lock{mutex_.get()};
    if (placed_) return *placed_;
    const StoredTensor& values = parts_.back();
    Placed placed{load(values), 0, {}};
    const Runs runs = parts_.size() == 2 ? coordinate_runs(parts_[0], values.shape, shape_)
                                         : compressed_runs(layout_, parts_, shape_);
    placed.run_bytes = runs.length * values.dtype.block_bytes;
    std::vector<Run> all;
    for (const std::uint64_t start : runs.starts)
      all.push_back({start * values.dtype.block_bytes, all.size() * placed.run_bytes});
    std::sort(all.begin(), all.end());
    for (const Run& run : all) {
      if (placed.runs.empty() || placed.runs.back().to != run.to) {
        placed.runs.push_back(run);
      } else {
        add(values.dtype, &placed.values[placed.runs.back().from], &placed.values[run.from], placed.run_bytes);
      }
    }
    return placed_.emplace(std::move(placed));
  }

  std::string layout_;
  std::vector<StoredTensor> parts_;
  Shape shape_;
  PerProcess<std::mutex> mutex_;
  mutable std::optional<Placed> placed_;
};

}  // namespace

StoredTensor densified(std::string_view layout, std::vector<StoredTensor> parts, const Shape& shape, Catalog& catalog) {
  StoredTensor dense{.dtype = parts.back().dtype, .shape = shape, .location = parts.back().location};
  std::vector<Source> inputs;
  for (const StoredTensor& part : parts) {
    if (!part.source) return dense;
    inputs.push_back(part.source);
  }
  dense.source = catalog.compute(byte_size(dense.dtype, shape), inputs,
                                 std::make_unique<DenseBytes>(layout, std::move(parts), shape));
  return dense;
}

}  // namespace ferry::torch
