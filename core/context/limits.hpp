// Bounds on what a file may ask for.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ferry/host.h"

namespace ferry::core {

/// `which` is a FERRY_LIMIT_* constant.
class Limits {
 public:
  Limits();

  std::uint64_t get(std::uint32_t which) const;
  void set(std::string_view name, std::uint64_t value);
  void check(std::uint32_t which, std::uint64_t amount, std::string_view what) const;
  /// Guards against a small file that describes endless data.
  void check_expansion(std::uint64_t tensor_bytes, std::uint64_t input_bytes) const;

 private:
  std::array<std::uint64_t, FERRY_LIMIT_EXPANSION + 1> values_{};
};

}  // namespace ferry::core
