// Any number of files through a bounded number of descriptors.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "io/change_watch.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// Thread-safe. A file that was closed to make room is reopened when it is next needed.
class FilePool {
 public:
  class Member {
   public:
    const os::Path& path() const { return path_; }
    /// As it was when first opened.
    const os::Status& status() const { return status_; }

    /// The file stays open while the result is held.
    std::shared_ptr<os::File> open() const;
    /// Only a file that was opened for reading has one.
    ChangeWatch& watch() const { return *watch_; }
    /// For such a file: fails if it was written to since it was first opened.
    void require_unchanged() const;
    /// Closes a written file now, and reports late write errors.
    void close() const;

   private:
    friend FilePool;
    FilePool* pool_ = nullptr;
    os::Path path_;
    std::string label_;
    bool writable_ = false;
    os::Status status_;
    std::shared_ptr<ChangeWatch> watch_;
    mutable std::shared_ptr<os::File> file_;
  };

  const Member& open(const os::Path& path);
  const Member& create(const os::Path& path, const std::string& label);
  /// Opens an existing file for writing.
  const Member& update(const os::Path& path, const std::string& label);
  std::vector<const Member*> members() const;

 private:
  static std::size_t allowance();
  const Member& add(const os::Path& path, os::File::Mode mode, const std::string& label);
  void keep_open(const Member& member, os::File file);

  PerProcess<std::mutex> mutex_;
  std::size_t most_open_ = allowance();
  std::deque<Member> members_;
  std::deque<const Member*> oldest_first_;
};

}  // namespace ferry::core
