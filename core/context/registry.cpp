#include "context/registry.hpp"

#include "context/formats.hpp"
#include "context/manifest.hpp"
#include "os/system.hpp"

namespace ferry::core {

Registry::Registry(const ferry_host* host, Warn warn) : host_(host), warn_(std::move(warn)) {
  insert({ExtensionKind::core,
          "core",
          "Options that every format has",
          0,
          {},
          {{"mmap", "off|private|shared", "Map input files instead of reading them (default off)", FERRY_OPTION_READ},
           {"follow-links", "true|false", "Follow symbolic links out of a model's folder", FERRY_OPTION_READ},
           {"with-values", "true|false", "Carry a file's plain values in the output's metadata", FERRY_OPTION_WRITE},
           {"skip-data", "true|false", "Give zeros of the right shapes, and read no tensor data", FERRY_OPTION_READ},
           {"skip-data", "true|false", "Write a full-size skeleton with zeros for tensor data", FERRY_OPTION_WRITE}},
          {}});
}

void Registry::load_defaults() {
  // The user's come first, so that they win over an installed one of equal priority.
  const std::string search_path = os::environment("FERRY_PLUGIN_PATH");
  std::vector<os::Path> places;
  for (const std::string_view entry : split(search_path, ':')) places.emplace_back(entry);
  places.push_back(installed_plugin_folder());
  for (const os::Path& place : places) {
    try {
      if (place.is_relative()) {
        throw Error(Errc::invalid_argument, concat("FERRY_PLUGIN_PATH entry ", quote(place.native()), " is relative"));
      }
      load(place, &place == &places.back() ? Binding::on_first_call : Binding::now);
    } catch (const Error& error) {
      warn_(error.message() + "; skipped");
    }
  }
}

void Registry::load(const os::Path& file_or_folder, Binding binding) {
  const auto status = os::status(file_or_folder);
  if (!status) throw Error(Errc::not_found, "there is no plugin or folder at " + quote(file_or_folder.native()));
  if (status->kind != os::Status::Kind::folder)
    return load_file(file_or_folder, os::name_exists(manifest_path(file_or_folder.native())), binding);
  const std::vector<std::string> names = os::list_folder(file_or_folder);
  for (const std::string& name : names) {
    if (!is_shared_object_name(name)) continue;
    try {
      load_file(file_or_folder / name, std::binary_search(names.begin(), names.end(), manifest_path(name)), binding);
    } catch (const Error& error) {
      warn_(error.message() + "; skipped");
    }
  }
}

void Registry::load_file(const os::Path& path, bool has_manifest, Binding binding) {
  const auto status = os::status(path);
  const std::pair identity = status ? std::pair{status->device, status->inode} : std::pair{0UL, 0UL};
  if (loaded_files_.contains(identity)) return;
  within([&] { return "cannot load plugin " + quote(path.native()); },
         [&] {
           if (!has_manifest) return add(load_plugin(path, host_, binding), path);
           const auto promised =
               within([] { return "its manifest"; }, [&] { return read_manifest(path, host_, warn_); });
           // Every open asks every format, so one that cannot load must be skipped now and not fail them all.
           for (const Extension& extension : promised) {
             if (extension.kind == ExtensionKind::format && rarity_of(extension) == Rarity::common) extension.resolve();
           }
           for (const Extension& extension : promised) insert(extension);
         });
  if (status) loaded_files_.insert(identity);
}

void Registry::add(StartedPlugin plugin, const std::string& origin) {
  std::vector<Extension> provided;
  for (const ferry_extension* described : std::span{plugin->extensions, plugin->extension_count}) {
    if (auto extension = describe_extension(described, origin)) {
      provided.push_back(std::move(*extension));
    } else {
      const ferry_extension given = read_sized(described, "an extension");
      warn_(concat(quote(view(given.name)), " is revision ", given.revision, " of plugin kind ",
                   quote(view(given.kind)), ", which this version does not know; skipped"));
    }
  }
  plugins_.push_back(std::move(plugin));
  for (Extension& extension : provided) insert(std::move(extension));
}

void Registry::insert(Extension extension) {
  const Extension* added = &extensions_.emplace_back(std::move(extension));
  const auto goes_before = [](const Extension* one, const Extension* other) {
    return std::pair{one->kind, one->priority} < std::pair{other->kind, other->priority};
  };
  in_order_.insert(std::upper_bound(in_order_.begin(), in_order_.end(), added, goes_before), added);
}

std::vector<const Extension*> Registry::of_kind(ExtensionKind kind) const {
  std::vector<const Extension*> found;
  for (const Extension* extension : in_order_) {
    if (extension->kind == kind) found.push_back(extension);
  }
  return found;
}

const Extension* Registry::find(ExtensionKind kind, std::string_view name) const {
  for (const Extension* extension : in_order_) {
    if (extension->kind == kind && extension->name == name) return extension;
  }
  return nullptr;
}

const Extension& Registry::require(ExtensionKind kind, std::string_view name) const {
  if (const Extension* found = find(kind, name)) return *found;
  throw Error(Errc::unsupported,
              concat("this needs the ", name_of(kind), " plugin ", quote(name), ", which is not installed"),
              "'ferry plugins' lists what is");
}

}  // namespace ferry::core
