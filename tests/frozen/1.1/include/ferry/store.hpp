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

  /// Not from within `read` or `upload`.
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
  std::string file_name;           ///< Of the file in it that the URL names; empty if the URL names the folder.
  std::uint32_t most_reads = 0;    ///< In flight at once; 0 means 8.
  bool opens_in_parallel = false;  ///< Whether `open` may run on several threads at once.
  std::string canonical_url;       ///< One spelling for every URL that leads here, ending in '/'. May be empty.
};

/// What a save will do to a folder.
struct StoreChange {
  struct NewFile {
    std::string name;
    std::uint64_t planned_size;
  };

  std::vector<NewFile> new_files;      ///< The last is the one that readers start from, such as an index.
  std::vector<std::string> old_files;  ///< Listed files that are replaced or removed.
  std::vector<std::string> rivals;     ///< Names, perhaps with '*', that no other writer may add meanwhile.
  bool force = false;                  ///< Whether the user allows replacing.
};

/// A finished file on its way to a store. Any thread may use it during the call that received it.
class OutgoingFile {
 public:
  explicit OutgoingFile(const ferry_store_upload& file) : file_(file) {}

  std::string_view name() const { return view(file_.name); }
  std::uint64_t size() const { return file_.size; }
  void read(std::uint64_t offset, std::span<std::byte> buffer) const {
    check(file_.read(file_.user, offset, buffer.data(), buffer.size()));
  }
  /// That many more bytes have arrived.
  void report_sent(std::uint64_t bytes) const { file_.report_sent(file_.user, bytes); }

 private:
  const ferry_store_upload& file_;
};

/// A folder that takes one save. Its destructor discards uploads that were not published.
class StoreDestination : public StoredFolder {
 public:
  /// Fails if the change cannot be made, and changes nothing itself. A dry run ends here.
  virtual void prepare(StoreChange change) = 0;
  /// No reader may see the file yet.
  virtual void upload(const OutgoingFile& file) = 0;
  /// Makes the change, so that readers get the old files, the new ones or an error. If it fails, the old files stay.
  virtual void publish() = 0;
};

class Store {
 public:
  virtual ~Store() = default;
  /// The folder that the URL names, or that holds the file that it names.
  virtual std::unique_ptr<StoredFolder> open(std::string_view url, const Session& session,
                                             const StoreCaller& caller) const = 0;
  /// The URL names a folder if it ends in '/', and otherwise a file. Null if this store only reads.
  virtual std::unique_ptr<StoreDestination> open_destination(std::string_view /*url*/, const Session& /*session*/,
                                                             const StoreCaller& /*caller*/) const {
    return nullptr;
  }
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
  described.opens_in_parallel = folder->opens_in_parallel ? 1 : 0;
  described.canonical_url = to_c(folder->canonical_url);
  described.self = folder.release();
}

inline StoreChange change_from_c(const ferry_store_change& given) {
  StoreChange change;
  for (std::size_t at = 0; at < given.new_count; ++at)
    change.new_files.push_back({std::string{view(given.new_files[at])}, given.new_sizes[at]});
  for (std::size_t at = 0; at < given.old_count; ++at) change.old_files.emplace_back(view(given.old_files[at]));
  for (std::size_t at = 0; at < given.rival_count; ++at) change.rivals.emplace_back(view(given.rivals[at]));
  change.force = given.force != 0;
  return change;
}

inline StoreDestination& as_destination(void* self) { return static_cast<StoreDestination&>(as<StoredFolder>(self)); }

inline void hand_over_destination(std::unique_ptr<StoreDestination> destination, ferry_stored_folder& described) {
  hand_over(std::move(destination), described);
  described.prepare = [](void* self, const ferry_store_change* change) {
    return guard([&] { as_destination(self).prepare(change_from_c(*change)); });
  };
  described.upload = [](void* self, const ferry_store_upload* file) {
    return guard([&] { as_destination(self).upload(OutgoingFile{*file}); });
  };
  described.publish = [](void* self) { return guard([&] { as_destination(self).publish(); }); };
}

inline ferry_store store_table() {
  auto table = sized<ferry_store>();
  table.open = [](void* self, const ferry_store_call* call, ferry_stored_folder* folder) {
    return guard([&] {
      hand_over(as<Store>(self).open(view(call->url), Session{call->host, call->session}, StoreCaller{*call}), *folder);
    });
  };
  table.open_destination = [](void* self, const ferry_store_call* call, ferry_stored_folder* folder) {
    return guard([&] {
      auto opened = as<Store>(self).open_destination(view(call->url), {call->host, call->session}, StoreCaller{*call});
      if (opened) hand_over_destination(std::move(opened), *folder);
    });
  };
  return table;
}

}  // namespace detail
}  // namespace ferry
