// What a set of headers makes of a release's declarations.
#pragma once

#include <cstdint>
#include <vector>

namespace ferry::test {

struct Declared {
  const char* name;
  std::uint64_t number;   ///< A size, an offset or a constant.
  const char* type = "";  ///< Or the value of a constant that is a string.
  bool may_grow = false;
};

std::vector<Declared> by_kept_headers();
std::vector<Declared> by_current_headers();

}  // namespace ferry::test
