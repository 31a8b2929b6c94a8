#include "fill/expectation.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t band_bytes = 8 << 20;
constexpr std::uint64_t least_piece_bytes = 256 << 10;

struct Piece {
  std::uint64_t first_row;
  const Source* source;
  std::uint64_t offset;
  std::uint64_t size;
};

}  // namespace

void expect(const Tensor& tensor) {
  const std::uint64_t stored_bytes = byte_size(tensor.stored_dtype, tensor.shape);
  if (tensor.chunks.empty() || stored_bytes == 0) return;
  if (tensor.is_linear()) return tensor.chunks[0].source->expect(tensor.chunks[0].byte_offset, stored_bytes);

  // Chunks that lie side by side are read together, so they are expected a band of rows at a time.
  const std::uint64_t band_rows = band_bytes / (stored_bytes / tensor.in_blocks(tensor.shape)[0]) + 1;
  std::vector<Piece> pieces;
  for (const Chunk& chunk : tensor.chunks) {
    const Box box = tensor.block_box(chunk);
    const std::uint64_t size = strided_span(box.extent, tensor.block_strides(chunk)) * tensor.stored_dtype.block_bytes;
    if (!chunk.strides.empty() || chunk.source->is_sequential()) {
      pieces.push_back({box.origin[0], chunk.source, chunk.byte_offset, size});
      continue;
    }
    const std::uint64_t row_bytes = size / box.extent[0];
    const std::uint64_t rows = std::max(band_rows, least_piece_bytes / row_bytes);
    for (std::uint64_t row = 0; row < box.extent[0]; row += rows) {
      pieces.push_back({box.origin[0] + row, chunk.source, chunk.byte_offset + row * row_bytes,
                        std::min(rows, box.extent[0] - row) * row_bytes});
    }
  }
  std::stable_sort(pieces.begin(), pieces.end(),
                   [](const Piece& one, const Piece& other) { return one.first_row < other.first_row; });
  for (const Piece& piece : pieces) piece.source->expect(piece.offset, piece.size);
}

}  // namespace ferry::core
