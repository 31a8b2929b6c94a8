// Writing a store in C++. store.h says what one does.
#pragma once

#include <span>

#include "ferry/session.hpp"
#include "ferry/store.h"

namespace ferry {

/// The way back to the core. A copy is valid as long as the folder.
class StoreCaller {
 public:
  explicit StoreCaller(const ferry_store_call& call)
      : user_(call.user), warn_(call.warn), should_stop_(call.should_stop) {}

  /// Not from within `read`.
  void warn(std::string_view text) const { warn_(user_, to_c(text)); }
  /// Call it about once a second while waiting.
  void stop_if_cancelled() const {
    if (should_stop_(user_) != 0) throw Error(Errc::cancelled, "cancelled");
  }

 private:
  void* user_;
  decltype(ferry_store_call::warn) warn_;
  decltype(ferry_store_call::should_stop) should_stop_;
};

class StoredFile {
 public:
  virtual ~StoredFile() = default;
  /// Called from many threads at once, within bounds. Fails if the file has changed.
  virtual void read(std::uint64_t offset, std::span<std::byte> buffer) = 0;

  std::uint64_t size = 0;
  std::string version;  ///< Changes when the content does; empty if that cannot be known.
};

/// It outlives its files.
class StoredFolder {
 public:
  virtual ~StoredFolder() = default;
  /// Null if there is no such file.
  virtual std::unique_ptr<StoredFile> open(std::string_view path) = 0;
  /// Its files, as "sub/name", at least down to `depth` levels of subfolders.
  virtual std::vector<std::string> list(std::uint32_t /*depth*/) {
    throw Error(Errc::unsupported, "this store does not list folders");
  }

  std::string name;
  std::string file_name;         ///< Of the file in it that the URL names; empty if the URL names the folder.
  std::uint32_t most_reads = 0;  ///< In flight at once; 0 means 8.
};

class Store {
 public:
  virtual ~Store() = default;
  /// The folder that the URL names, or that holds the file that it names.
  virtual std::unique_ptr<StoredFolder> open(std::string_view url, const Session& session,
                                             const StoreCaller& caller) const = 0;
};

namespace detail {

inline void hand_over(std::unique_ptr<StoredFile> file, ferry_stored_file& described) {
  described.size = file->size;
  described.version = to_c(file->version);
  described.read = [](void* self, std::uint64_t offset, void* buffer, std::size_t size) {
    return guard([&] { as<StoredFile>(self).read(offset, {static_cast<std::byte*>(buffer), size}); });
  };
  described.release = [](void* self) { delete static_cast<StoredFile*>(self); };
  described.self = file.release();
}

inline void hand_over(std::unique_ptr<StoredFolder> folder, ferry_stored_folder& described) {
  described.most_reads = folder->most_reads;
  described.name = to_c(folder->name);
  described.file_name = to_c(folder->file_name);
  described.open = [](void* self, ferry_str name, ferry_stored_file* file, int* found) {
    return guard([&] {
      auto opened = as<StoredFolder>(self).open(view(name));
      *found = opened ? 1 : 0;
      if (opened) hand_over(std::move(opened), *file);
    });
  };
  described.list = [](void* self, std::uint32_t depth, void (*visit)(void*, ferry_str), void* user) {
    return guard([&] {
      for (const std::string& name : as<StoredFolder>(self).list(depth)) visit(user, to_c(name));
    });
  };
  described.release = [](void* self) { delete static_cast<StoredFolder*>(self); };
  described.self = folder.release();
}

inline ferry_store store_table() {
  auto table = sized<ferry_store>();
  table.open = [](void* self, const ferry_store_call* call, ferry_stored_folder* folder) {
    return guard([&] {
      hand_over(as<Store>(self).open(view(call->url), Session{call->host, call->session}, StoreCaller{*call}), *folder);
    });
  };
  return table;
}

}  // namespace detail
}  // namespace ferry
