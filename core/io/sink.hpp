// Where output bytes go.
#pragma once

#include <atomic>
#include <functional>

#include "io/file_pool.hpp"
#include "io/source.hpp"

namespace ferry::core {

/// Ranges that do not overlap may be written from several threads. What is never written reads as zeros.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Only grows, and not while another thread uses a sink in memory.
  virtual void allocate(std::uint64_t size) = 0;
  virtual void write(std::uint64_t offset, ConstBytes bytes) = 0;
  virtual void read(std::uint64_t offset, Bytes buffer) const = 0;
  /// Not null if it can be filled in place.
  virtual std::byte* memory() { return nullptr; }
  /// Whether a write would probably have to wait for another thread's.
  virtual bool is_being_written() const { return false; }
};

class FileSink final : public Sink {
 public:
  using Open = std::function<std::shared_ptr<os::File>()>;

  explicit FileSink(Open open) : open_(std::move(open)) {}

  static std::unique_ptr<FileSink> temporary(const os::Path& folder) {
    return std::make_unique<FileSink>(
        [file = std::make_shared<os::File>(os::File::temporary(folder))] { return file; });
  }

  void allocate(std::uint64_t size) override { open_()->allocate(size); }
  void write(std::uint64_t offset, ConstBytes bytes) override {
    const Writing counted{writers_};
    open_()->write_at(offset, bytes);
  }
  void read(std::uint64_t offset, Bytes buffer) const override { open_()->read_at(offset, buffer); }
  bool is_being_written() const override { return writers_ > 0; }

 private:
  struct Writing {
    explicit Writing(std::atomic<unsigned>& count) : writers(count) { ++writers; }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { --writers; }

    std::atomic<unsigned>& writers;
  };

  Open open_;
  std::atomic<unsigned> writers_ = 0;
};

/// Memory that `grow` supplies.
class MemorySink final : public Sink {
 public:
  using Grow = std::function<std::byte*(std::uint64_t size)>;

  explicit MemorySink(Grow grow) : grow_(std::move(grow)) {}

  void allocate(std::uint64_t size) override { memory_ = grow_(size); }
  void write(std::uint64_t offset, ConstBytes bytes) override {
    if (!bytes.empty() && bytes.data() != memory_ + offset) std::memcpy(memory_ + offset, bytes.data(), bytes.size());
  }
  void read(std::uint64_t offset, Bytes buffer) const override {
    std::copy_n(memory_ + offset, buffer.size(), buffer.data());
  }
  std::byte* memory() override { return memory_; }

 private:
  Grow grow_;
  std::byte* memory_ = nullptr;
};

}  // namespace ferry::core
