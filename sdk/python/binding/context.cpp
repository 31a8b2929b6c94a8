// Contexts, with the policies, locations and streams that Python gives them.
#include <mutex>

#include "module.hpp"

namespace ferry::python {
namespace {

/// Notices wait here until the call returns, so that a warning is issued in the caller's thread and frame.
class Notices {
 public:
  void add(bool is_warning, std::string_view text) {
    const std::lock_guard lock{mutex_};
    waiting_.emplace_back(is_warning, text);
  }

  nb::list take() {
    std::unique_lock lock{mutex_};
    const auto taken = std::exchange(waiting_, {});
    lock.unlock();
    nb::list notices;
    for (const auto& [is_warning, text] : taken) notices.append(nb::make_tuple(is_warning, text_of(text)));
    return notices;
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<bool, std::string>> waiting_;
};

struct PythonPolicy final : Policy {
  PythonPolicy(std::string given_name, nb::object target)
      : name(std::move(given_name)), callback(std::move(target), Errc::plugin) {}

  Verdict judge(std::string_view module, std::string_view global) const override {
    std::uint32_t verdict = 0;
    callback.with(
        [&](nb::handle judge) { verdict = nb::cast<std::uint32_t>(judge(text_of(module), text_of(global))); });
    return Verdict{verdict};
  }

  std::string name;
  Callback callback;
};

struct PythonLocation final : Location {
  PythonLocation(std::string given_name, nb::object target)
      : name(std::move(given_name)), callback(std::move(target), Errc::plugin) {}

  std::string tag(const void* data) const override {
    std::string text;
    callback.with([&](nb::handle location) { text = bytes_of(location.attr("tag")(address_of(data))); });
    return text;
  }

  void read(const void* data, std::uint64_t offset, std::span<std::byte> buffer) const override {
    callback.with([&](nb::handle location) { location.attr("read")(address_of(data), offset, view_of(buffer, true)); });
  }

  std::optional<Memory> restore(std::string_view tag, const Source& bytes) const override {
    const auto read = [bytes](std::uint64_t offset, nb::handle into) {
      unlocked([&, memory = memory_of(into)] { bytes.read(offset, memory.data(), memory.size()); });
    };
    std::optional<Memory> memory;
    callback.with([&](nb::handle location) {
      const nb::object tensor = location.attr("restore")(text_of(tag), bytes.size(), nb::cpp_function(read));
      if (!tensor.is_none()) memory = Memory{memory_of(tensor).data(), share(tensor)};
    });
    return memory;
  }

  std::string name;
  Callback callback;
};

void add_policy(Context& context, const std::string& name, std::int32_t priority, nb::object judge) {
  const auto policy = std::make_shared<PythonPolicy>(name, std::move(judge));
  Plugin plugin;
  plugin.add_policy({.name = policy->name.c_str(), .priority = priority}, policy);
  context.add_plugin(std::move(plugin));
}

void add_location(Context& context, const std::string& name, std::int32_t priority, nb::object adapter) {
  const auto location = std::make_shared<PythonLocation>(name, std::move(adapter));
  Plugin plugin;
  plugin.add_location({.name = location->name.c_str(), .priority = priority}, location);
  context.add_plugin(std::move(plugin));
}

nb::list extensions(const Context& context) {
  nb::list all;
  for (const ferry_extension_info& info : context.extensions()) {
    all.append(nb::make_tuple(info.kind, info.name, info.priority, view(info.summary), view(info.suffixes),
                              info.reads != 0, info.writes != 0));
  }
  return all;
}

Checkpoint open_path(const Context& context, const nb::str& path, nb::handle options) {
  return unlocked(
      [&context, path = bytes_of(path), options = open_options_of(options)] { return context.open(path, options); });
}

Checkpoint open_memory(const Context& context, nb::handle bytes, nb::handle options) {
  return unlocked([&, memory = memory_of(bytes), options = open_options_of(options)] {
    return context.open_memory(memory, options);
  });
}

/// `read(offset, view)` returns how many bytes it gave. Without a size, the stream cannot seek and the offset is None.
Checkpoint open_stream(const Context& context, nb::object read, std::optional<std::uint64_t> size, nb::handle options) {
  const auto call = [callback = Callback{std::move(read), Errc::io}](std::optional<std::uint64_t> offset,
                                                                     std::span<std::byte> buffer) {
    std::size_t count = 0;
    callback.with([&](nb::handle target) { count = nb::cast<std::size_t>(target(offset, view_of(buffer, true))); });
    return count;
  };
  InputStream stream{.read = [call](std::span<std::byte> buffer) { return call(std::nullopt, buffer); }};
  if (size) stream = {.read_at = call, .size = *size};
  return unlocked([&, options = open_options_of(options)] { return context.open_stream(stream, options); });
}

}  // namespace

void bind_context(nb::module_& module) {
  nb::class_<Notices>(module, "Notices").def(nb::init<>()).def("take", &Notices::take);
  nb::class_<Context>(module, "Context")
      .def("__init__",
           [](Context* self, std::uint32_t threads, std::uint64_t memory_bytes, Notices& notices) {
             const auto on_notice = [&notices, kept = share(nb::find(notices))](
                                        bool is_warning, std::string_view text) { notices.add(is_warning, text); };
             new (self) Context{{.threads = threads, .memory_bytes = memory_bytes, .on_notice = on_notice}};
           })
      .def("load_plugins", [](Context& self, const nb::str& path) { self.load_plugins(bytes_of(path)); })
      .def("set_limit", &Context::set_limit)
      .def("extensions", extensions)
      .def("add_policy", add_policy)
      .def("add_location", add_location)
      .def("allow_global", [](Context& self, const std::string& name) { unlocked([&] { self.allow_global(name); }); })
      .def("disallow_global",
           [](Context& self, const std::string& name) {
             unlocked([&] { ferry_disallow_global(self.handle(), name.c_str()); });
           })
      .def("clear_allowed_globals", [](Context& self) { unlocked([&] { self.clear_allowed_globals(); }); })
      .def("allowed_globals", [](const Context& self) { return unlocked([&] { return self.allowed_globals(); }); })
      .def("set_strict", [](Context& self, bool strict) { unlocked([&] { self.set_strict(strict); }); })
      .def("open_path", open_path)
      .def("open_memory", open_memory)
      .def("open_stream", open_stream, nb::arg(), nb::arg().none(), nb::arg())
      .def("create", &Context::create);
}

}  // namespace ferry::python
