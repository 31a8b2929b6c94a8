// Advice to the kernel about memory.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferry::os {

inline constexpr std::size_t huge_page_bytes = 2 << 20;

/// Asks for huge pages in as much of the memory as they fit in. The kernel may say no, which costs only time.
inline void prefer_huge_pages(std::span<std::byte> memory) {
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(memory.data()) % huge_page_bytes;
  if (memory.size() < lead + huge_page_bytes) return;
  ::madvise(memory.data() + lead, (memory.size() - lead) / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
}

}  // namespace ferry::os
