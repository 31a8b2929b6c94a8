// Errors as exceptions in C++, and as ferry_error across the boundary.
#pragma once

#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "ferry/escape.hpp"

namespace ferry {

enum class Errc : std::int32_t {
  invalid_argument = FERRY_ERROR_INVALID_ARGUMENT,
  not_found = FERRY_ERROR_NOT_FOUND,
  exists = FERRY_ERROR_EXISTS,
  io = FERRY_ERROR_IO,
  no_space = FERRY_ERROR_NO_SPACE,
  unknown_format = FERRY_ERROR_UNKNOWN_FORMAT,
  truncated = FERRY_ERROR_TRUNCATED,
  malformed = FERRY_ERROR_MALFORMED,
  checksum = FERRY_ERROR_CHECKSUM,
  denied = FERRY_ERROR_DENIED,
  unsupported = FERRY_ERROR_UNSUPPORTED,
  limit = FERRY_ERROR_LIMIT,
  overflow = FERRY_ERROR_OVERFLOW,
  cancelled = FERRY_ERROR_CANCELLED,
  plugin = FERRY_ERROR_PLUGIN,
  no_memory = FERRY_ERROR_NO_MEMORY,
  internal = FERRY_ERROR_INTERNAL,
};

class Error : public std::exception {
 public:
  Error(Errc code, std::string message, std::string hint = {})
      : code_(code), message_(std::move(message)), hint_(std::move(hint)) {}

  Errc code() const noexcept { return code_; }
  const std::string& message() const noexcept { return message_; }
  const std::string& hint() const noexcept { return hint_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts "tensor 'w'" or "in shard 'a.bin'" in front of the message.
  void add_place(std::string_view place) { message_ = concat(place, ": ", message_); }
  void suggest(std::string_view hint) {
    if (hint_.empty()) hint_ = hint;
  }

 private:
  Errc code_;
  std::string message_;
  std::string hint_;
};

/// Refuses a file that breaks its format's rules.
template <class... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  throw Error(Errc::malformed, concat(parts...));
}

/// Runs `work`; if it fails, says where. `place` is called only then.
template <class Place, class Work>
decltype(auto) within(const Place& place, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (Error& error) {
    error.add_place(place());
    throw;
  }
}

template <class Work>
decltype(auto) within_tensor(std::string_view name, Work&& work) {
  return within([name] { return "tensor " + quote(name); }, std::forward<Work>(work));
}

inline Error from_c(const ferry_error& error) {
  return {error.code > 0 ? Errc{error.code} : Errc::plugin,
          view(error.message).empty() ? "a plugin failed without saying why" : error.message,
          std::string{view(error.hint)}};
}

/// Throws what a C function returned, if anything.
inline void check(ferry_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<ferry_error, void (*)(ferry_error*)> owner{error, ferry_error_release};
  throw from_c(*error);
}

namespace detail {

/// The object behind a callback's pointer.
template <class Class>
Class& as(void* self) {
  return *static_cast<Class*>(self);
}

inline ferry_error* out_of_memory() noexcept {
  static ferry_error error{sizeof(ferry_error), FERRY_ERROR_NO_MEMORY, "out of memory", nullptr, nullptr};
  return &error;
}

inline ferry_error* make_error(Errc code, const char* message, const char* hint) noexcept try {
  struct Owned : ferry_error {
    std::string message_text;
    std::string hint_text;
  };
  auto* error = new Owned{{sizeof(ferry_error), std::int32_t(code), nullptr, nullptr, nullptr}, message, hint};
  error->message = error->message_text.c_str();
  error->hint = error->hint_text.c_str();
  error->release = [](ferry_error* self) { delete static_cast<Owned*>(self); };
  return error;
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

}  // namespace detail

/// Runs `work` at the C boundary: whatever it throws becomes the returned error.
template <class Work>
ferry_error* guard(Work&& work) noexcept {
  try {
    std::forward<Work>(work)();
    return nullptr;
  } catch (const Error& error) {
    return detail::make_error(error.code(), error.what(), error.hint().c_str());
  } catch (const std::bad_alloc&) {
    return detail::out_of_memory();
  } catch (const std::exception& error) {
    return detail::make_error(Errc::internal, error.what(), "");
  } catch (...) {
    return detail::make_error(Errc::internal, "an exception of unknown type", "");
  }
}

/// A zeroed C struct with its struct_size set.
template <class Struct>
Struct sized() {
  Struct value{};
  value.struct_size = sizeof(Struct);
  return value;
}

}  // namespace ferry
