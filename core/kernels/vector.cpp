// Highway includes this file once for each instruction set.
#include "kernels/vector.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "common/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cast-inl.hpp"
#include "kernels/transpose-inl.hpp"

namespace ferry::core::HWY_NAMESPACE {

constexpr VectorKernels table(const char* instruction_set) { return {instruction_set, cast, transpose}; }

}  // namespace ferry::core::HWY_NAMESPACE

#if HWY_ONCE
namespace ferry::core {

std::vector<VectorKernels> supported_kernels() { return FERRY_SUPPORTED_KERNELS(table); }

}  // namespace ferry::core
#endif
