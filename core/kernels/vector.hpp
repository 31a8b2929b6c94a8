// The inner loops, compiled for several instruction sets and chosen at run time.
#pragma once

#include <cstddef>
#include <vector>

namespace ferry::core {

enum class Float { f64, f32, f16, bf16 };

struct VectorKernels {
  const char* instruction_set;

  /// Rounds to nearest even, once. Returns false if a finite value became infinite. Needs no alignment.
  bool (*cast)(Float from, Float to, const std::byte* in, std::byte* out, std::size_t count);

  /// out[column][row] = in[row][column], for elements of 1, 2, 4 or 8 bytes. Pitches are in bytes.
  void (*transpose)(std::size_t element_bytes, const std::byte* in, std::size_t in_pitch, std::byte* out,
                    std::size_t out_pitch, std::size_t rows, std::size_t columns);
};

/// Those that this processor can run, the fastest first.
std::vector<VectorKernels> supported_kernels();

inline const VectorKernels& kernels() {
  static const VectorKernels fastest = supported_kernels().front();
  return fastest;
}

}  // namespace ferry::core
