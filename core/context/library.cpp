#include "context/library.hpp"

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

#include "context/abi.hpp"

namespace ferry::core {
namespace {

StartedPlugin start(const ferry_plugin* plugin, std::shared_ptr<void> code) {
  if (plugin == nullptr) throw Error(Errc::plugin, "it gave no description of itself");
  const ferry_plugin given = read_sized(plugin, "the plugin");
  // The rest of another version's struct may mean anything, so not even its release is called.
  if (given.abi_version != FERRY_ABI_VERSION) {
    throw Error(Errc::plugin, concat("it is built for ABI version ", given.abi_version, ", not ", FERRY_ABI_VERSION),
                "upgrade TensorFerry, or rebuild the plugin against this SDK");
  }
  struct Started {
    std::shared_ptr<void> code;
    std::shared_ptr<void> data;
    ferry_plugin plugin;
  };
  const auto started = std::make_shared<Started>(Started{std::move(code), owning(given.owner, given.release), given});
  if (given.extensions == nullptr && given.extension_count > 0) throw Error(Errc::plugin, "its extensions are NULL");
  return {started, &started->plugin};
}

/// Boost wraps the loader's message in its own function's name and an unrelated error code.
Error load_failure(std::string_view what) {
  constexpr std::string_view opening = "(dlerror system message: ";
  if (const std::size_t start = what.find(opening); start != std::string_view::npos)
    what = what.substr(0, what.rfind("): ")).substr(start + opening.size());
  const bool lacks_library = !what.starts_with('/') && what.find("cannot open shared object") != std::string_view::npos;
  return {Errc::plugin, printable(what), lacks_library ? "install the system package that has this library" : ""};
}

}  // namespace

StartedPlugin adopt_plugin(const ferry_plugin* plugin) { return start(plugin, nullptr); }

StartedPlugin load_plugin(const os::Path& shared_object, const ferry_host* host, Binding binding) {
  constexpr const char* entry = "ferry_plugin_entry";
  auto library = std::make_shared<boost::dll::shared_library>();
  try {
    using Mode = boost::dll::load_mode::type;
    // An absolute path keeps the loader from searching.
    library->load(std::filesystem::absolute(shared_object),
                  (binding == Binding::now ? Mode::rtld_now : Mode::rtld_lazy) | Mode::rtld_local);
  } catch (const std::system_error& error) {
    throw load_failure(error.what());
  }
  if (!library->has(entry)) throw Error(Errc::plugin, concat("it does not export ", entry));
  const ferry_plugin* plugin = nullptr;
  check(library->get<decltype(ferry_plugin_entry)>(entry)(host, &plugin));
  return start(plugin, std::move(library));
}

bool is_shared_object_name(std::string_view name) {
  const std::string suffix = boost::dll::shared_library::suffix();
  return name.size() > suffix.size() && name.ends_with(suffix);
}

os::Path installed_plugin_folder() {
  std::error_code ignored;
  const os::Path library = boost::dll::symbol_location(installed_plugin_folder);
  return std::filesystem::weakly_canonical(library, ignored).parent_path() / FERRY_PLUGIN_FOLDER;
}

}  // namespace ferry::core
