// Structs that start with their size, read and written safely whichever side is older.
#pragma once

#include <span>

#include "ferry/error.hpp"

namespace ferry::core {

template <class Pointee>
Pointee& required(Pointee* pointer, const char* what) {
  if (pointer == nullptr) throw Error(Errc::invalid_argument, concat(what, " is NULL"));
  return *pointer;
}

template <class Item>
std::span<Item> items_of(Item* items, std::size_t count, const char* what) {
  return {count == 0 ? items : &required(items, what), count};
}

inline std::string_view required_text(const char* text, const char* what) { return &required(text, what); }

/// The size of the fields that both sides know.
inline std::size_t shared_size(const void* theirs, std::size_t our_size, const char* what) {
  std::uint32_t their_size = 0;
  std::memcpy(&their_size, &required(static_cast<const char*>(theirs), what), sizeof their_size);
  if (their_size < sizeof their_size) throw Error(Errc::invalid_argument, concat(what, " has no struct_size"));
  return std::min<std::size_t>(their_size, our_size);
}

/// A copy in which the fields that the other side does not know are zero.
template <class Struct>
Struct read_sized(const Struct* theirs, const char* what) {
  const std::size_t size = shared_size(theirs, sizeof(Struct), what);
  Struct ours{};
  std::memcpy(&ours, theirs, size);
  return ours;
}

/// Writes the fields that the other side knows.
template <class Struct>
void write_sized(Struct* theirs, Struct ours, const char* what) {
  const std::size_t size = shared_size(theirs, sizeof(Struct), what);
  ours.struct_size = theirs->struct_size;
  std::memcpy(theirs, &ours, size);
}

/// Calls `release(self)`, if there is one, when the last copy is dropped.
inline std::shared_ptr<void> owning(void* self, void (*release)(void*)) {
  return {self, [release](void* released) {
            if (release != nullptr) release(released);
          }};
}

}  // namespace ferry::core
