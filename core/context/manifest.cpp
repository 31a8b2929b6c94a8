#include "context/manifest.hpp"

#include <forward_list>
#include <map>
#include <mutex>

#include "common/json_reader.hpp"
#include "common/manifest_flags.hpp"
#include "context/library.hpp"
#include "ferry/encoding.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t largest_manifest = 1 << 20;

class DeferredPlugin {
 public:
  DeferredPlugin(const os::Path& path, const ferry_host* host) : path_(std::filesystem::absolute(path)), host_(host) {}

  /// A copy of a text from the manifest, which lives as long as this does.
  const char* keep(const std::string& text) { return texts_.emplace_front(text).c_str(); }

  ferry_extension resolve(ExtensionKind kind, const std::string& name) {
    const std::lock_guard lock{mutex_};
    const auto known = resolved_.find({kind, name});
    return known != resolved_.end() ? known->second : resolved_[{kind, name}] = load(kind, name);
  }

 private:
  ferry_extension load(ExtensionKind kind, const std::string& name) {
    return within([&] { return "cannot load plugin " + quote(path_.native()); },
                  [&] {
                    if (!plugin_) plugin_ = load_plugin(path_, host_);
                    for (const ferry_extension* described : std::span{plugin_->extensions, plugin_->extension_count}) {
                      const auto extension = describe_extension(described, path_);
                      if (extension && extension->kind == kind && extension->name == name) return extension->resolve();
                    }
                    throw Error(Errc::plugin, concat("it lacks the ", name_of(kind), ' ', quote(name),
                                                     " that its manifest promises"));
                  });
  }

  os::Path path_;
  const ferry_host* host_;
  std::forward_list<std::string> texts_;
  std::mutex mutex_;
  StartedPlugin plugin_;
  std::map<std::pair<ExtensionKind, std::string>, ferry_extension> resolved_;
};

const std::string& text_field(const Value& object, const char* key) {
  return object.require(key, Value::Kind::string).text;
}

std::vector<ferry_option> options_of(const Value& entry, DeferredPlugin& plugin) {
  std::vector<ferry_option> options;
  if (entry.find("options") == nullptr) return options;
  for (const Value& option : entry.require("options", Value::Kind::list).items) {
    const bool reads = text_field(option, "direction") == "read";
    options.push_back({plugin.keep(text_field(option, "name")), plugin.keep(text_field(option, "values")),
                       plugin.keep(text_field(option, "help")),
                       reads ? unsigned{FERRY_OPTION_READ} : unsigned{FERRY_OPTION_WRITE}});
  }
  return options;
}

std::uint64_t flags_of(const Value& entry) {
  std::uint64_t flags = 0;
  for (const auto& [key, flag] : manifest_flags) {
    if (entry.find(key) != nullptr && entry.require(key, Value::Kind::boolean).bits != 0) flags |= flag;
  }
  return flags;
}

}  // namespace

std::string manifest_path(std::string_view shared_object) {
  const std::size_t last = shared_object.find_last_of("./");
  const bool has_suffix = last != std::string_view::npos && shared_object[last] == '.';
  return concat(shared_object.substr(0, has_suffix ? last : std::string_view::npos), ".json");
}

std::vector<Extension> read_manifest(const os::Path& shared_object, const ferry_host* host,
                                     const std::function<void(std::string_view)>& warn) {
  std::string text = os::File{manifest_path(shared_object.native()), os::File::Mode::read}.read_up_to(largest_manifest);
  const Value manifest = read_json(decode_text(std::move(text)), largest_manifest);

  const auto plugin = std::make_shared<DeferredPlugin>(shared_object, host);
  std::vector<Extension> extensions;
  for (const Value& entry : manifest.require("extensions", Value::Kind::list).items) {
    const std::string& name = text_field(entry, "name");
    const auto kind = kind_named(text_field(entry, "kind"));
    if (!kind) {
      warn(concat(quote(name), " is of plugin kind ", quote(text_field(entry, "kind")),
                  ", which this version does not know; skipped"));
      continue;
    }
    extensions.push_back({*kind, name, text_field(entry, "summary"),
                          std::int32_t(entry.require("priority", Value::Kind::integer).as_integer()), shared_object,
                          options_of(entry, *plugin),
                          [plugin, kind = *kind, name] { return plugin->resolve(kind, name); }, flags_of(entry)});
    if (entry.find("suffixes") != nullptr) extensions.back().listed_suffixes = text_field(entry, "suffixes");
  }
  return extensions;
}

}  // namespace ferry::core
