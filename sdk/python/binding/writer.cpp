// Writing one tensor at a time.
#include "ferry/writer.hpp"

#include "module.hpp"
#include "saver.hpp"

namespace ferry::python {
namespace {

void inherit(const Saver<Writer>& self, const Checkpoint& checkpoint) {
  self.use([&](Writer& writer) { writer.inherit(checkpoint); });
}

void set_metadata(const Saver<Writer>& self, const nb::str& key, nb::handle node) {
  self.use([key = bytes_of(key), value = value_of(node)](Writer& writer) { writer.set_metadata(key, value); });
}

void declare(const Saver<Writer>& self, nb::handle info) {
  self.use([tensor = TensorDescription{info}](Writer& writer) { writer.declare(tensor.info()); });
}

void append(const Saver<Writer>& self, nb::handle info, nb::handle data) {
  self.use([tensor = TensorDescription{info}, memory = memory_of(data)](Writer& writer) {
    writer.append(tensor.info(), memory);
  });
}

void tie(const Saver<Writer>& self, std::string_view name, std::string_view existing) {
  self.use([&](Writer& writer) { writer.tie(name, existing); });
}

void fill(const Saver<Writer>& self, std::string_view name, nb::handle data, nb::handle box) {
  self.use([name, memory = memory_of(data), box = box_of(box)](Writer& writer) { writer.fill(name, memory, box); });
}

nb::tuple finish(const Saver<Writer>& self) {
  const ferry_save_result result = self.use([](Writer& writer) { return writer.finish(); });
  return to_python(result, *self.report);
}

Saver<Writer> create(const Context& context, const nb::str& path, nb::handle given) {
  Saver<Writer> saver;
  saver.held = unlocked([&, path = bytes_of(path), options = save_options_of(given, *saver.report)] {
    return std::make_shared<Writer>(context, path, options);
  });
  return saver;
}

}  // namespace

void bind_writer(nb::module_& module) {
  nb::class_<Saver<Writer>>(module, "Writer")
      .def_static("create", create)
      .def("inherit", inherit)
      .def("set_metadata", set_metadata)
      .def("declare", declare)
      .def("append", append)
      .def("tie", tie)
      .def("fill", fill, nb::arg(), nb::arg(), nb::arg().none())
      .def("finish", finish)
      .def("close", &Saver<Writer>::close);
}

}  // namespace ferry::python
