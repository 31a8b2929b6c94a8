// Saving from several ranks.
#include "ferry/ranks.hpp"

#include "module.hpp"
#include "saver.hpp"

namespace ferry::python {
namespace {

void add(Rank& rank, nb::handle info, nb::handle box, std::uintptr_t address) {
  const TensorDescription tensor{info};
  unlocked([&, box = box_of(box)] { rank.add(tensor.info(), box, pointer_to(address)); });
}

std::string write(const Rank& rank, std::string_view plan, nb::object supply, nb::object progress) {
  const auto supplied = [callback = Callback{std::move(supply), Errc::cancelled}](std::size_t item) {
    Memory memory;
    callback.with([&](nb::handle target) {
      const nb::object tensor = target(item);
      memory = {memory_of(tensor).data(), share(tensor)};
    });
    return memory;
  };
  const RankWriteOptions options{supplied, progress_of(std::move(progress))};
  return unlocked([&] { return rank.write(plan, options); });
}

Saver<JointSave> begin(const Context& context, const std::vector<std::string>& plans, const nb::str& folder,
                       nb::handle given, nb::handle whole_path, nb::handle whole_options) {
  Saver<JointSave> saver;
  std::optional<Consolidation> whole;
  if (!whole_path.is_none()) whole = Consolidation{bytes_of(whole_path), save_options_of(whole_options, *saver.report)};
  saver.held = unlocked([&, folder = bytes_of(folder), options = save_options_of(given, *saver.report)] {
    return std::make_shared<JointSave>(context, plans, folder, options, whole);
  });
  return saver;
}

std::string global_plan(const Saver<JointSave>& self) {
  return self.use([](JointSave& joint) { return std::string{joint.plan()}; });
}

nb::tuple publish(const Saver<JointSave>& self, const std::vector<std::string>& results) {
  const ferry_save_result result = self.use([&](JointSave& joint) { return joint.finish(results); });
  return to_python(result, *self.report);
}

}  // namespace

void bind_ranks(nb::module_& module) {
  nb::class_<Rank>(module, "Rank")
      .def(nb::init<const Context&, std::uint32_t>())
      .def("add", add, nb::arg(), nb::arg().none(), nb::arg())
      .def("set_metadata",
           [](Rank& self, const nb::str& key, nb::handle node) { self.set_metadata(bytes_of(key), value_of(node)); })
      .def("set_tree", [](Rank& self, nb::handle node) { self.set_tree(value_of(node)); })
      .def("plan", &Rank::plan)
      .def("write", write, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Saver<JointSave>>(module, "Joint")
      .def_static("begin", begin, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("plan", global_plan)
      .def("finish", publish)
      .def("close", &Saver<JointSave>::close);
}

}  // namespace ferry::python
