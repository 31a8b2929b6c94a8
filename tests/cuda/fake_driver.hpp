// A stand-in for NVIDIA's driver, with the rules that cuda.h gives for contexts. It is stricter than the real one in
// that memory can be copied and freed only under the context of its own device.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <vector>

namespace ferry::test::fake_driver {

inline constexpr int device_count = 3;
inline constexpr std::size_t largest_allocation = 32 << 20;

/// The devices whose primary context is retained.
std::vector<int> devices_in_use();
std::size_t allocation_count();
/// The devices of the calling thread's contexts, of which the last is current.
std::vector<int> context_stack();

}  // namespace ferry::test::fake_driver
