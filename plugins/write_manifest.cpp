// A step of the build: prints the manifest of a plugin, from what the plugin says of itself.
//
//   write_manifest PLUGIN.so > PLUGIN.json
#include <dlfcn.h>

#include <cstdio>
#include <span>

#include "common/json_writer.hpp"
#include "common/manifest_flags.hpp"
#include "ferry/plugin.h"

namespace ferry {
namespace {

void write_option(JsonWriter& json, const ferry_option& option, std::string_view direction) {
  json.new_line().begin_object().member("name", option.name).member("values", option.values);
  json.member("direction", direction).member("help", option.help).end();
}

void write_extension(JsonWriter& json, const ferry_extension& extension) {
  json.new_line().begin_object().member("kind", extension.kind).member("name", extension.name);
  json.member("priority", extension.priority).member("summary", view(extension.summary));
  for (const auto& [key, flag] : manifest_flags) {
    if ((extension.flags & flag) != 0) json.member(key, true);
  }
  if (view(extension.kind) == "format")
    json.member("suffixes", view(static_cast<const ferry_format*>(extension.table)->suffixes));
  // Every start reads every manifest, so nothing is in one that need not be.
  if (extension.option_count > 0) json.key("options").begin_array();
  for (const ferry_option& option : std::span{extension.options, extension.option_count}) {
    if ((option.direction & FERRY_OPTION_READ) != 0) write_option(json, option, "read");
    if ((option.direction & FERRY_OPTION_WRITE) != 0) write_option(json, option, "write");
  }
  if (extension.option_count > 0) json.end();
  json.end();
}

int fail(const char* cause) {
  std::fprintf(stderr, "write_manifest: %s\n", cause);
  return 1;
}

int write_manifest(const char* path) {
  void* library = ::dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : ::dlsym(library, "ferry_plugin_entry");
  if (symbol == nullptr) return fail(::dlerror());

  // A plugin only describes itself when it starts, so the host needs no functions.
  ferry_host host{};
  host.struct_size = sizeof host;
  const ferry_plugin* plugin = nullptr;
  if (const ferry_error* error = reinterpret_cast<decltype(&ferry_plugin_entry)>(symbol)(&host, &plugin))
    return fail(error->message);

  JsonWriter json;
  json.begin_object().key("extensions").begin_array();
  for (const ferry_extension* extension : std::span{plugin->extensions, plugin->extension_count})
    write_extension(json, *extension);
  plugin->release(plugin->owner);
  return std::puts(json.end().end().take().c_str()) == EOF || std::fflush(stdout) == EOF ? fail("cannot write") : 0;
}

}  // namespace
}  // namespace ferry

int main(int count, char** arguments) {
  return count == 2 ? ferry::write_manifest(arguments[1]) : ferry::fail("name one shared object");
}
