// The library's plain data as Python's, and back. _native.pyi gives the shapes of the tuples.
#pragma once

#include "calls.hpp"
#include "ferry/load.hpp"

namespace ferry::python {

/// Both keep bytes that are not UTF-8, as Python does for file names.
nb::object text_of(std::string_view bytes);
std::string bytes_of(nb::handle text);

inline void* pointer_to(std::uintptr_t address) { return std::bit_cast<void*>(address); }
inline std::uintptr_t address_of(const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); }
/// Of a tensorferry.Tensor.
std::span<std::byte> memory_of(nb::handle tensor);
/// Python must release it before the memory goes.
nb::object view_of(std::span<const std::byte> memory, bool is_writable);

nb::tuple to_python(const Value& value);
Value value_of(nb::handle node);

nb::tuple to_python(const TensorInfo& tensor);

/// Owns what a TensorInfo refers to.
class TensorDescription {
 public:
  explicit TensorDescription(nb::handle info);
  TensorInfo info() const;

 private:
  std::string name_;
  std::string dtype_name_;
  std::uint32_t block_elements_;
  std::uint32_t block_bytes_;
  Shape shape_;
  std::string location_;
};

/// None means the whole tensor.
Box box_of(nb::handle box);

template <class Type>
Type field(nb::handle options, const char* name) {
  if constexpr (std::is_same_v<Type, std::string>) {
    return bytes_of(options.attr(name));
  } else {
    return nb::cast<Type>(options.attr(name));
  }
}

OpenOptions open_options_of(nb::handle options);
/// `report` must outlive them.
SaveOptions save_options_of(nb::handle options, std::string& report);
LoadOptions load_options_of(nb::handle options);
nb::tuple to_python(const ferry_save_result& result, std::string_view report);

}  // namespace ferry::python
