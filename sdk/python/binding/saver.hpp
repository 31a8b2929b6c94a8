// A save that takes several calls.
#pragma once

#include "calls.hpp"

namespace ferry::python {

/// Python cannot say when an object dies, so `close` removes what is unpublished, once the running calls have ended.
template <class Save>
struct Saver {
  /// Runs `work` on the save, without the GIL.
  template <class Work>
  auto use(const Work& work) const {
    if (!held) throw Error(Errc::invalid_argument, "the save is finished or abandoned");
    return unlocked([&work, kept = held] { return work(*kept); });
  }

  void close() { held.reset(); }

  std::shared_ptr<std::string> report = std::make_shared<std::string>();
  std::shared_ptr<Save> held = {};
};

}  // namespace ferry::python
