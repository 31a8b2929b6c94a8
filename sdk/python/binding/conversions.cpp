#include "conversions.hpp"

namespace ferry::python {
namespace {

nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error{};
  return nb::steal(made);
}

}  // namespace

nb::object text_of(std::string_view bytes) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), Py_ssize_t(bytes.size()), "surrogateescape"));
}

std::string bytes_of(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

std::span<std::byte> memory_of(nb::handle tensor) {
  return {static_cast<std::byte*>(pointer_to(field<std::uintptr_t>(tensor, "address"))),
          field<std::size_t>(tensor, "nbytes")};
}

nb::object view_of(std::span<const std::byte> memory, bool is_writable) {
  const char* start = memory.empty() ? "" : reinterpret_cast<const char*>(memory.data());
  return checked(PyMemoryView_FromMemory(const_cast<char*>(start), Py_ssize_t(memory.size()),
                                         is_writable ? PyBUF_WRITE : PyBUF_READ));
}

nb::tuple to_python(const Value& value) {
  nb::list items;
  for (const Value& item : value.items) items.append(to_python(item));
  return nb::make_tuple(int(value.kind), value.width, value.bits, nb::bytes{value.text.data(), value.text.size()},
                        items);
}

Value value_of(nb::handle node) {
  const auto text = nb::cast<nb::bytes>(node[3]);
  Value value{Value::Kind(nb::cast<std::uint16_t>(node[0])),
              nb::cast<std::uint16_t>(node[1]),
              nb::cast<std::uint64_t>(node[2]),
              {text.c_str(), text.size()},
              {}};
  for (const nb::handle item : nb::cast<nb::list>(node[4])) value.items.push_back(value_of(item));
  return value;
}

nb::tuple to_python(const TensorInfo& tensor) {
  const Dtype& type = tensor.dtype;
  return nb::make_tuple(text_of(tensor.name), nb::make_tuple(text_of(type.name), type.block_elements, type.block_bytes),
                        Shape{tensor.shape.begin(), tensor.shape.end()}, text_of(tensor.location), tensor.has_data,
                        tensor.tied_to);
}

TensorDescription::TensorDescription(nb::handle info)
    : name_(field<std::string>(info, "name")),
      dtype_name_(field<std::string>(info, "dtype")),
      block_elements_(field<std::uint32_t>(info.attr("dtype"), "block_elements")),
      block_bytes_(field<std::uint32_t>(info.attr("dtype"), "block_bytes")),
      shape_(field<Shape>(info, "shape")),
      location_(field<std::string>(info, "location")) {}

TensorInfo TensorDescription::info() const {
  return {name_, {dtype_name_, block_elements_, block_bytes_}, shape_, location_};
}

Box box_of(nb::handle box) {
  return box.is_none() ? Box{} : Box{field<Shape>(box, "origin"), field<Shape>(box, "extent")};
}

OpenOptions open_options_of(nb::handle options) {
  return {.format = field<std::string>(options, "format"),
          .root = field<std::string>(options, "root"),
          .verify = field<bool>(options, "verify"),
          .settings = field<Settings>(options, "settings"),
          .companions = field<std::string>(options, "companions")};
}

SaveOptions save_options_of(nb::handle options, std::string& report) {
  return {.format = field<std::string>(options, "format"),
          .dtype = field<std::string>(options, "dtype"),
          .max_shard_bytes = field<std::uint64_t>(options, "max_shard_bytes"),
          .force = field<bool>(options, "force"),
          .sync = field<bool>(options, "sync"),
          .settings = field<Settings>(options, "settings"),
          .on_progress = progress_of(options.attr("progress")),
          .dry_run = field<bool>(options, "dry_run"),
          .resume = field<bool>(options, "resume"),
          .executor = field<std::string>(options, "executor"),
          .report = field<bool>(options, "report") ? &report : nullptr};
}

LoadOptions load_options_of(nb::handle options) {
  return {.verify_boxes = field<bool>(options, "verify"),
          .location = field<std::string>(options, "location"),
          .on_progress = progress_of(options.attr("progress"))};
}

nb::tuple to_python(const ferry_save_result& result, std::string_view report) {
  return nb::make_tuple(view(result.format), result.tensor_count, result.cast_count, result.file_count,
                        result.byte_count, text_of(report));
}

}  // namespace ferry::python
