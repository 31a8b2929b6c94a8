// Open files. Failures are ferry::Errors that name the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace ferry::os {

using Path = std::filesystem::path;

struct Status {
  enum class Kind { file, folder, other };

  Kind kind = Kind::other;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;  ///< Of the last write, chmod, link or rename. No program can set it.

  bool same_file(const Status& other) const { return device == other.device && inode == other.inode; }
  /// Ignores `changed_ns`, which also moves when the content stays.
  friend bool operator==(const Status& one, const Status& other) {
    return one.kind == other.kind && one.same_file(other) && one.size == other.size &&
           one.modified_ns == other.modified_ns;
  }
};

/// Follows links. Empty if nothing is there.
std::optional<Status> status(const Path& path);
/// The same, but of a link itself.
std::optional<Status> own_status(const Path& path);

/// Throws the error that `errno_value` stands for, as "cannot <action>: <cause>".
[[noreturn]] void fail(int errno_value, const std::string& action);

enum class Sharing { copy_on_write, shared };

class File {
 public:
  enum class Mode {
    read,    ///< Never waits for a pipe's writer.
    stream,  ///< Reads a pipe or a device.
    update,
    create
  };

  /// `label` is its name in errors, if that is not its path.
  File(const Path& path, Mode mode, std::string label = {});
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  /// A file with no name, which is gone once closed.
  static File temporary(const Path& folder);
  static File standard_input();
  static File standard_output();

  Status status() const;
  /// Where the next `read` of a regular file would start.
  std::uint64_t position() const;

  /// Fills the buffer, or fails.
  void read_at(std::uint64_t offset, std::span<std::byte> buffer) const;
  /// All of a small file, or the first `most` bytes of a larger one.
  std::string read_up_to(std::uint64_t most) const;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Returns 0 at the end.
  std::size_t read(std::span<std::byte> buffer) const;
  void write(std::span<const std::byte> bytes) const;

  /// Grows the file with zeros, and claims the disk space where the file system can.
  void allocate(std::uint64_t size) const;
  void truncate(std::uint64_t size) const;
  void sync() const;
  /// Reports the write errors that network file systems keep until now.
  void close();
  /// False if another holds the lock. It ends when the file closes or the process dies.
  bool try_lock() const;
  /// Ends the lock even if a forked child still has the file open.
  void unlock() const noexcept;
  /// The result points at `offset`, and unmaps when dropped.
  std::shared_ptr<std::byte> map(std::uint64_t offset, std::uint64_t size, Sharing sharing) const;

 private:
  File(int descriptor, std::string label) : descriptor_(descriptor), label_(std::move(label)) {}
  [[noreturn]] void fail_to(const char* verb) const;

  int descriptor_;
  std::string label_;
};

}  // namespace ferry::os
