// Repeating a system call that a signal interrupted.
#pragma once

#include <cerrno>

namespace ferry::os {

template <class Call>
auto retrying(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result != -1 || errno != EINTR) return result;
  }
}

}  // namespace ferry::os
