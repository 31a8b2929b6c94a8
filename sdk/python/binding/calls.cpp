#include "calls.hpp"

#include "conversions.hpp"

namespace ferry::python {
namespace {

/// Where the innermost run_unlocked on this thread keeps the first exception that a callback raises.
thread_local nb::object* raised_in_call = nullptr;

nb::object errors() { return nb::module_::import_("tensorferry._errors"); }

void set_exception(const nb::object& exception) { PyErr_SetObject(exception.type().ptr(), exception.ptr()); }

}  // namespace

nb::object exception_for(const Error& error, nb::handle cause) {
  return errors().attr("from_library")(std::int32_t(error.code()), text_of(error.message()), text_of(error.hint()),
                                       cause);
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_exception(exception_for(error, nb::none()));
    }
  });
}

void run_unlocked(const std::function<void()>& work) {
  nb::object raised = nb::none();
  nb::object* const outer = std::exchange(raised_in_call, &raised);
  ferry_error* failure = nullptr;
  {
    const nb::gil_scoped_release released;
    failure = guard(work);
  }
  raised_in_call = outer;
  try {
    check(failure);
    // The library may get over a failed callback, but Ctrl-C must not be lost with it.
    if (raised.is_none() || nb::isinstance(raised, PyExc_Exception)) return;
  } catch (const Error& error) {
    raised = exception_for(error, raised);
  }
  set_exception(raised);
  throw nb::python_error{};
}

std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            if (const nb::gil_scoped_acquire acquired; acquired.is_valid()) Py_DECREF(held);
          }};
}

void run_locked(Errc code, const std::function<void()>& work) {
  const nb::gil_scoped_acquire acquired;
  if (!acquired.is_valid()) throw Error(Errc::cancelled, "Python is shutting down");
  try {
    work();
  } catch (const nb::python_error& error) {
    if (raised_in_call != nullptr && raised_in_call->is_none()) *raised_in_call = nb::borrow(error.value());
    const nb::object parts = errors().attr("to_library")(error.value(), std::int32_t(code));
    throw Error(Errc{nb::cast<std::int32_t>(parts[0])}, bytes_of(parts[1]), bytes_of(parts[2]));
  }
}

Progress progress_of(nb::object report) {
  return [callback = Callback{std::move(report), Errc::cancelled}](std::uint64_t done, std::uint64_t total) {
    callback.with([&](nb::handle target) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error{};
      if (!target.is_none()) target(done, total);
    });
    return true;
  };
}

}  // namespace ferry::python
