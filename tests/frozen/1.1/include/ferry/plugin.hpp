// The one header that a C++ plugin includes.
//
//   FERRY_PLUGIN(plugin) { plugin.add_format<MyLoader, MyWriter>({.name = "my"}, {.suffixes = ".my"}); }
#pragma once

#include "ferry/cursor.hpp"
#include "ferry/executor.hpp"
#include "ferry/names.hpp"
#include "ferry/store.hpp"
#include "ferry/tables.hpp"

namespace ferry {

/// Its strings must outlive the plugin, as literals do.
struct About {
  const char* name;
  const char* summary = "";
  std::int32_t priority = 50;  ///< Lower goes first. Built-in plugins use 100 and up.
  std::vector<ferry_option> options = {};
  std::uint64_t flags = 0;  ///< FERRY_EXTENSION_*
};

struct FormatInfo {
  const char* suffixes = "";               ///< Lower case, separated by spaces: ".pt .pth".
  std::uint32_t traits = 0;                ///< FERRY_HOLDS_* flags.
  const char* folder_file_name = nullptr;  ///< Its name in a model folder, if not "model" and the first suffix.
};

/// A set of extensions, for a shared object to export or for a program to add to its context.
class Plugin {
 public:
  /// Either class may be void.
  template <class Loader, class Writer = void>
  void add_format(About about, const FormatInfo& info) {
    std::shared_ptr<TensorLoader> loader;
    if constexpr (!std::is_void_v<Loader>) loader = std::make_shared<Loader>();
    add_format<Writer>(std::move(about), info, std::move(loader));
  }

  /// For a loader that has state of its own.
  template <class Writer = void>
  void add_format(About about, const FormatInfo& info, std::shared_ptr<TensorLoader> loader) {
    auto table = sized<ferry_format>();
    table.traits = info.traits;
    table.suffixes = info.suffixes;
    table.folder_file_name = info.folder_file_name;
    if (loader) detail::add_loader(table);
    if constexpr (!std::is_void_v<Writer>) detail::add_writer<Writer>(table);
    add("format", std::move(about), table, std::move(loader));
  }

  void add_planner(About about, std::shared_ptr<Planner> planner) {
    add("planner", std::move(about), detail::planner_table(), std::move(planner));
  }
  void add_policy(About about, std::shared_ptr<Policy> policy) {
    add("policy", std::move(about), detail::policy_table(), std::move(policy));
  }
  void add_location(About about, std::shared_ptr<Location> location) {
    add("location", std::move(about), detail::location_table(), std::move(location));
  }
  void add_codec(About about, std::shared_ptr<Codec> codec) {
    add("codec", std::move(about), detail::codec_table(), std::move(codec));
  }
  void add_digest(About about, std::shared_ptr<Digest> digest) {
    const ferry_digest table = detail::digest_table(digest->size());
    add("digest", std::move(about), table, std::move(digest));
  }
  void add_signer(About about, std::shared_ptr<Signer> signer) {
    add("signer", std::move(about), detail::signer_table(), std::move(signer));
  }
  void add_transform(About about, std::shared_ptr<Transform> transform) {
    const ferry_transform table = detail::transform_table(transform->operand_files());
    add("transform", std::move(about), table, std::move(transform));
  }
  /// `about.name` is the scheme.
  void add_store(About about, std::shared_ptr<Store> store) {
    add("store", std::move(about), detail::store_table(), std::move(store));
  }
  void add_executor(About about, std::shared_ptr<Executor> executor) {
    add("executor", std::move(about), detail::executor_table(), std::move(executor));
  }

  /// Hands everything to the C side, whose `release` frees it.
  const ferry_plugin* release() && {
    auto* owner = new Plugin{std::move(*this)};
    owner->exported_ = {sizeof(ferry_plugin),
                        FERRY_ABI_VERSION,
                        owner->extensions_.data(),
                        owner->extensions_.size(),
                        owner,
                        [](void* self) { delete static_cast<Plugin*>(self); }};
    return &owner->exported_;
  }

  /// Adds an extension of any kind by its C table, whose functions get `self`.
  template <class Table>
  void add(const char* kind, About about, const Table& table, std::shared_ptr<void> self) {
    add_entry(kind, std::move(about), {reinterpret_cast<const std::byte*>(&table), sizeof table}, std::move(self));
  }

 private:
  /// One type serves every kind, since each file that includes this header would otherwise compile ten of them.
  struct Entry {
    About about;
    std::vector<std::byte> table;
    std::shared_ptr<void> self;
    ferry_extension extension;
  };

  void add_entry(const char* kind, About about, std::span<const std::byte> table, std::shared_ptr<void> self) {
    const auto entry =
        std::make_shared<Entry>(Entry{std::move(about), {table.begin(), table.end()}, std::move(self), {}});
    const About& kept = entry->about;
    entry->extension = {sizeof(ferry_extension),
                        1,
                        kind,
                        kept.name,
                        kept.summary,
                        kept.priority,
                        kept.options.data(),
                        kept.options.size(),
                        entry->table.data(),
                        entry->self.get(),
                        kept.flags};
    entries_.push_back(entry);
    extensions_.push_back(&entry->extension);
  }

  std::vector<std::shared_ptr<void>> entries_;
  std::vector<const ferry_extension*> extensions_;
  ferry_plugin exported_{};
};

namespace detail {

inline ferry_error* start_plugin(void (*describe)(Plugin&), const ferry_host* host, const ferry_plugin** started) {
  return guard([&] {
    // The classes call the table without asking how long it is.
    if (host->struct_size < sizeof(ferry_host))
      throw Error(Errc::plugin, "it is built for a newer TensorFerry", "upgrade, or rebuild it against this SDK");
    Plugin plugin;
    describe(plugin);
    *started = std::move(plugin).release();
  });
}

}  // namespace detail
}  // namespace ferry

/// Defines the exported symbol. The block that follows adds extensions to `name`, a ferry::Plugin.
#define FERRY_PLUGIN(name)                                                                \
  static void ferry_describe_plugin(::ferry::Plugin&);                                    \
  ferry_error* ferry_plugin_entry(const ferry_host* host, const ferry_plugin** started) { \
    return ::ferry::detail::start_plugin(ferry_describe_plugin, host, started);           \
  }                                                                                       \
  static void ferry_describe_plugin(::ferry::Plugin&(name))
