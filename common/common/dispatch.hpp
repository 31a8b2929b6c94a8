// Choosing at run time among the instruction sets that Highway compiled a file for. Include this before Highway.
// The compiler's own detection stands in for Highway's, whose shared library takes 6 ms to start.
#pragma once

#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// Highway's assertions, which the sanitizers would turn on, need its library. Only its headers are used.
#define HWY_IS_DEBUG_BUILD 0
#include <hwy/detect_targets.h>

#include <vector>

namespace ferry::processor {

#if HWY_ARCH_X86
inline bool has_ssse3() { return __builtin_cpu_supports("ssse3"); }
inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
}
inline bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw");
}
#endif

}  // namespace ferry::processor

#if HWY_TARGETS & HWY_AVX3
#define FERRY_OFFER_AVX512(list, table) \
  (::ferry::processor::has_avx512() ? (list).push_back(N_AVX3::table("AVX-512")) : void())
#else
#define FERRY_OFFER_AVX512(list, table) void()
#endif

#if HWY_TARGETS & HWY_AVX2
#define FERRY_OFFER_AVX2(list, table) \
  (::ferry::processor::has_avx2() ? (list).push_back(N_AVX2::table("AVX2")) : void())
#else
#define FERRY_OFFER_AVX2(list, table) void()
#endif

#if HWY_TARGETS & HWY_SSSE3
#define FERRY_OFFER_SSSE3(list, table) \
  (::ferry::processor::has_ssse3() ? (list).push_back(N_SSSE3::table("SSSE3")) : void())
#else
#define FERRY_OFFER_SSSE3(list, table) void()
#endif

/// A vector of `table(name of the instruction set)` for each set that this processor can run, the fastest first.
/// `table` is a function that the file defines in HWY_NAMESPACE.
#define FERRY_SUPPORTED_KERNELS(table)                            \
  [] {                                                            \
    std::vector<decltype(HWY_STATIC_DISPATCH(table)(""))> tables; \
    FERRY_OFFER_AVX512(tables, table);                            \
    FERRY_OFFER_AVX2(tables, table);                              \
    FERRY_OFFER_SSSE3(tables, table);                             \
    tables.push_back(HWY_STATIC_DISPATCH(table)("baseline"));     \
    return tables;                                                \
  }()
