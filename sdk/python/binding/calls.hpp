// Calls from Python into the library, and from the library back into Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ferry/ferry.hpp"

namespace ferry::python {

namespace nb = nanobind;

nb::object exception_for(const Error& error, nb::handle cause);

/// Makes every ferry::Error that leaves a bound function an exception of the package.
void translate_errors();

void run_unlocked(const std::function<void()>& work);

/// Runs `work` without the GIL. What a callback raises on this thread meanwhile becomes the cause of the failure.
template <class Work>
auto unlocked(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    run_unlocked(work);
  } else {
    std::optional<decltype(work())> result;
    run_unlocked([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

/// A reference that any thread may copy or drop without the GIL.
std::shared_ptr<PyObject> share(nb::object object);

/// Runs `work` with the GIL, from any thread. A Python exception is thrown as an Error, by default with that code.
void run_locked(Errc code, const std::function<void()>& work);

/// A Python object that the library calls.
class Callback {
 public:
  Callback(nb::object target, Errc code) : target_(share(std::move(target))), code_(code) {}

  /// `work` gets the object, and has the GIL.
  template <class Work>
  void with(const Work& work) const {
    run_locked(code_, [&] { work(nb::handle{target_.get()}); });
  }

 private:
  std::shared_ptr<PyObject> target_;
  Errc code_;
};

/// Runs Python's signal handlers, and `report` unless it is None. An exception from either cancels the work.
Progress progress_of(nb::object report);

}  // namespace ferry::python
