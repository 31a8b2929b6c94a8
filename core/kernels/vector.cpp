// Highway includes this file once for each instruction set.
#include "kernels/vector.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cast-inl.hpp"
#include "kernels/transpose-inl.hpp"

namespace ferry::core::HWY_NAMESPACE {

constexpr VectorKernels table(const char* instruction_set) { return {instruction_set, cast, transpose}; }

}  // namespace ferry::core::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::core {

// The compiler's own detection stands in for Highway's, whose shared library takes 6 ms to start.
std::vector<VectorKernels> supported_kernels() {
  std::vector<VectorKernels> supported;
#if HWY_ARCH_X86
  [[maybe_unused]] const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#if HWY_TARGETS & HWY_AVX3
  if (avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    supported.push_back(N_AVX3::table("AVX-512"));
  }
#endif
#if HWY_TARGETS & HWY_AVX2
  if (avx2) supported.push_back(N_AVX2::table("AVX2"));
#endif
#if HWY_TARGETS & HWY_SSSE3
  if (__builtin_cpu_supports("ssse3")) supported.push_back(N_SSSE3::table("SSSE3"));
#endif
#endif
  supported.push_back(HWY_STATIC_DISPATCH(table)("baseline"));
  return supported;
}

}  // namespace ferry::core
#endif
