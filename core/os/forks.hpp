// Refusing work that a forked child has inherited but cannot carry on.
#pragma once

#include "ferry/error.hpp"
#include "ferry/process.hpp"

namespace ferry::os {

/// `what` names the work, as in "the writer".
inline void require_home(const HomeProcess& home, std::string_view what) {
  if (home.is_current()) return;
  throw Error(Errc::invalid_argument, concat(what, " belongs to the process that this one was forked from"),
              "use it there, or start one in this process");
}

}  // namespace ferry::os
