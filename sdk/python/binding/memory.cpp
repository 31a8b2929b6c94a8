// Memory that crosses without a copy, by DLPack or the buffer protocol.
#include <nanobind/ndarray.h>

#include "module.hpp"

namespace ferry::python {
namespace {

using Device = std::pair<int, int>;

/// Keeps another library's array alive.
struct Borrowed {
  nb::ndarray<nb::ro> array;
};

nb::tuple borrow(const nb::ndarray<nb::ro>& array) {
  std::vector<std::int64_t> shape{array.shape_ptr(), array.shape_ptr() + array.ndim()};
  std::vector<std::int64_t> strides{array.stride_ptr(), array.stride_ptr() + array.ndim()};
  return nb::make_tuple(Borrowed{array}, address_of(array.data()), array.dtype().code,
                        array.dtype().bits * array.dtype().lanes, shape, strides,
                        Device{array.device_type(), array.device_id()});
}

/// nanobind refuses a writable view of an array whose DLPack capsule or buffer is marked read-only.
bool is_writable(nb::handle array) {
  nb::ndarray<> writable;
  return nb::try_cast(array, writable, false);
}

template <class... Access>
nb::ndarray<nb::array_api, Access...> lend(nb::handle owner, std::uintptr_t address, std::uint8_t code,
                                           std::uint8_t bits, const std::vector<std::size_t>& shape, Device device) {
  return {pointer_to(address), shape.size(), shape.data(), owner, nullptr,
          {code, bits, 1},     device.first, device.second};
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer").def_prop_ro("address", [](const Buffer& buffer) {
    return address_of(buffer.data());
  });
  const nb::class_<Borrowed> borrowed{module, "Borrowed"};
  module.def("borrow", borrow);
  module.def("is_writable", is_writable);
  module.def("lend", lend<>);
  module.def("lend_read_only", lend<nb::ro>);
}

}  // namespace ferry::python
