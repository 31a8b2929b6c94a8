// Matrix products on the calling thread.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace ferry::lora {

/// Row-major values, or the transpose of such.
struct Matrix {
  const float* values;
  std::size_t stride;
  bool is_transposed;
};

/// Safe from many threads.
class Blas {
 public:
  static constexpr std::size_t longest_side = 2048;
  static constexpr std::size_t deepest = 128;

  Blas();

  /// out += factor * left * right, where left is [rows, depth] and right is [depth, columns].
  void add_product(float factor, const Matrix& left, const Matrix& right, std::size_t rows, std::size_t columns,
                   std::size_t depth, float* out, std::size_t out_stride);

 private:
  std::unique_ptr<std::byte[]> take_scratch();

  std::mutex mutex_;
  std::vector<std::unique_ptr<std::byte[]>> idle_scratch_;
};

}  // namespace ferry::lora
