// zlib's CRC-32.
#pragma once

#include <cstdint>
#include <span>

namespace ferry::core {

std::uint32_t crc32_of(std::span<const std::byte> bytes);

}  // namespace ferry::core
