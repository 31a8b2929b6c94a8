// Looking at, loading, building and saving checkpoints.
#include "ferry/plain_values.hpp"
#include "module.hpp"

namespace ferry::python {
namespace {

class PythonPlanner final : public LoadPlanner {
 public:
  explicit PythonPlanner(nb::object target) : callback_(std::move(target), Errc::cancelled) {}

  void* choose(std::size_t read, std::uint64_t /*size*/) override {
    void* data = nullptr;
    callback_.with([&](nb::handle planner) { data = memory_of(planner.attr("choose")(read)).data(); });
    return data;
  }
  void commit(std::size_t read, void* /*data*/) override {
    callback_.with([&](nb::handle planner) { planner.attr("commit")(read); });
  }
  void receive(std::string_view name, const Value& value) override {
    callback_.with([&](nb::handle planner) { planner.attr("receive")(text_of(name), to_python(value)); });
  }

 private:
  Callback callback_;
};

std::vector<Read> reads_of(const nb::list& reads) {
  std::vector<Read> all;
  for (const nb::handle read : reads) {
    all.push_back({nb::cast<std::size_t>(read[0]), box_of(read[1]),
                   read[2].is_none() ? std::span<std::byte>{} : memory_of(read[2])});
  }
  return all;
}

nb::list names(const Checkpoint& checkpoint) {
  nb::list all;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) all.append(text_of(checkpoint.tensor(index).name));
  return all;
}

nb::object companion(const Checkpoint& checkpoint, const nb::str& name) {
  const auto bytes = unlocked([&checkpoint, name = bytes_of(name)] {
    const std::optional<Source> source = checkpoint.companion(name);
    return source ? std::optional{source->read_all()} : std::nullopt;
  });
  return bytes ? nb::object{nb::bytes{bytes->data(), bytes->size()}} : nb::none();
}

nb::object file_of(const Checkpoint& checkpoint, std::size_t index) {
  return text_of(checkpoint.tensor(index).chunk_count == 0 ? "" : checkpoint.chunk(index, 0).source.file_name());
}

void add_tensor(Checkpoint& checkpoint, nb::handle info, std::uintptr_t address) {
  const TensorDescription tensor{info};
  unlocked([&] { checkpoint.add_tensor(tensor.info(), pointer_to(address)); });
}

Buffer load_one(const Checkpoint& checkpoint, std::size_t index, nb::handle box, nb::handle options) {
  return unlocked(
      [&, box = box_of(box), options = load_options_of(options)] { return load_box(checkpoint, index, box, options); });
}

std::vector<Buffer> load_many(const Checkpoint& checkpoint, const std::vector<std::size_t>& indices,
                              nb::handle options) {
  return unlocked([&, options = load_options_of(options)] { return load_tensors(checkpoint, indices, options); });
}

void read(const Checkpoint& checkpoint, const nb::list& reads, nb::object planner, bool verify, nb::object progress) {
  PythonPlanner adapter{std::move(planner)};
  const ReadOptions options{verify, &adapter, progress_of(std::move(progress))};
  unlocked([&, reads = reads_of(reads)] { read_boxes(checkpoint, reads, options); });
}

/// To a path, or to a function that takes the file's bytes.
nb::tuple save(const Checkpoint& checkpoint, const nb::object& destination, nb::handle given) {
  std::string report;
  const SaveOptions options = save_options_of(given, report);
  ferry_save_result result;
  if (nb::isinstance<nb::str>(destination)) {
    result = unlocked([&, path = bytes_of(destination)] { return checkpoint.save(path, options); });
  } else {
    const auto write = [callback = Callback{destination, Errc::io}](std::span<const std::byte> bytes) {
      callback.with([&](nb::handle target) { target(view_of(bytes, false)); });
    };
    result = unlocked([&] { return checkpoint.save_to_stream(write, options); });
  }
  return to_python(result, report);
}

/// As a dict, by dotted name.
nb::tuple plain_values(const Checkpoint& checkpoint) {
  Value values = Value::dict();
  for_each_named_value(checkpoint.tree(),
                       [&](const std::string& name, const Value& value) { values.append(name, value); });
  return to_python(values);
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def("format", &Checkpoint::format)
      .def("size", [](const Checkpoint& self) { return self.size(); })
      .def("names", names)
      .def("find", [](const Checkpoint& self, const nb::str& name) { return self.find(bytes_of(name)); })
      .def("tensor", [](const Checkpoint& self, std::size_t index) { return to_python(self.tensor(index)); })
      .def("file_of", file_of)
      .def("metadata", [](const Checkpoint& self) { return to_python(self.metadata()); })
      .def("tree", [](const Checkpoint& self) { return to_python(self.tree()); })
      .def("plain_values", plain_values)
      .def("layout", [](const Checkpoint& self) { return unlocked([&] { return self.layout(); }); })
      .def("likely_roots", &Checkpoint::likely_roots)
      .def("companions", [](const Checkpoint& self) { return unlocked([&] { return self.companions(); }); })
      .def("companion", companion)
      .def("add_tensor", add_tensor)
      .def("set_metadata", [](Checkpoint& self, const nb::str& key,
                              nb::handle node) { self.set_metadata(bytes_of(key), value_of(node)); })
      .def("set_tree", [](Checkpoint& self, nb::handle node) { self.set_tree(value_of(node)); })
      .def("load_one", load_one, nb::arg(), nb::arg().none(), nb::arg())
      .def("load_many", load_many)
      .def("read", read, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("describe_reads",
           [](const Checkpoint& self, const nb::list& reads) { return text_of(describe_reads(self, reads_of(reads))); })
      .def("save", save);
}

}  // namespace ferry::python
