// One thing that a plugin provides.
#pragma once

#include <functional>
#include <optional>

#include "context/abi.hpp"
#include "ferry/plugin.h"

namespace ferry::core {

enum class ExtensionKind {
  core,
  format,
  planner,
  policy,
  location,
  transform,
  codec,
  digest,
  signer,
  store,
  executor,
  merge_method
};

const char* name_of(ExtensionKind kind);
/// Of those that a plugin may provide.
std::optional<ExtensionKind> kind_named(std::string_view name);

/// A kind's table, with the pointer that its functions take.
template <class Table>
struct Bound : Table {
  void* self;
};

struct Extension {
  ExtensionKind kind;
  std::string name;
  std::string summary;
  std::int32_t priority;
  std::string origin;
  std::vector<ferry_option> options;  ///< None of their strings is null. They live as long as `resolve`.
  /// Loads the shared object first, if that was put off.
  std::function<ferry_extension()> resolve;
  std::uint64_t flags = 0;  ///< FERRY_EXTENSION_*
  /// Of a format that is seldom loaded, as its manifest gives them.
  std::optional<std::string> listed_suffixes = {};

  bool has(std::uint64_t flag) const { return (flags & flag) != 0; }

  template <class Table>
  Bound<Table> bind() const {
    const ferry_extension loaded = resolve();
    return {read_sized(static_cast<const Table*>(loaded.table), "a plugin's table"), loaded.self};
  }
};

/// Checks a plugin's description of an extension. Empty if its kind or revision is newer than this core.
std::optional<Extension> describe_extension(const ferry_extension* described, const std::string& origin);

}  // namespace ferry::core
