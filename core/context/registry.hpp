// The extensions of a context, in priority order.
#pragma once

#include <deque>
#include <set>

#include "context/extension.hpp"
#include "context/library.hpp"

namespace ferry::core {

class Registry {
 public:
  using Warn = std::function<void(std::string_view)>;

  Registry(const ferry_host* host, Warn warn);

  const ferry_host* host() const { return host_; }

  /// The installed plugins and those on FERRY_PLUGIN_PATH.
  void load_defaults();
  /// A broken plugin is an error when named, and a warning when found in a folder.
  void load(const os::Path& file_or_folder, Binding binding = Binding::now);
  void add(StartedPlugin plugin, const std::string& origin);

  /// By kind, then priority, then the order in which they were added.
  const std::vector<const Extension*>& all() const { return in_order_; }
  std::vector<const Extension*> of_kind(ExtensionKind kind) const;
  /// The first with that name.
  const Extension* find(ExtensionKind kind, std::string_view name) const;
  const Extension& require(ExtensionKind kind, std::string_view name) const;

 private:
  void load_file(const os::Path& path, bool has_manifest, Binding binding);
  void insert(Extension extension);

  const ferry_host* host_;
  Warn warn_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> loaded_files_;
  std::vector<StartedPlugin> plugins_;
  std::deque<Extension> extensions_;
  std::vector<const Extension*> in_order_;
};

}  // namespace ferry::core
