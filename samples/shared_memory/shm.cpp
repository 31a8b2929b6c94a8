// A location that restores tensors into POSIX shared memory, where other processes can map them.
// The tag "shm:/NAME" names the object, and "shm" makes up a name. An object is removed with its buffer.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <random>
#include <system_error>

#include "ferry/plugin.hpp"

namespace {

/// A new shared-memory object, mapped.
class Segment {
 public:
  Segment(std::string name, std::uint64_t size) : name_(std::move(name)), size_(std::max<std::uint64_t>(size, 1)) {
    const int file = ::shm_open(name_.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file < 0) fail(errno);
    // Reserving the space now makes a lack of it an error, not a SIGBUS later.
    int failure = ::posix_fallocate(file, 0, off_t(size_));
    if (failure == 0) data_ = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (data_ == MAP_FAILED) failure = errno;
    ::close(file);
    if (failure == 0) return;
    ::shm_unlink(name_.c_str());
    fail(failure);
  }
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() {
    ::munmap(data_, size_);
    ::shm_unlink(name_.c_str());
  }

  const std::string& name() const { return name_; }
  void* data() const { return data_; }

 private:
  [[noreturn]] void fail(int code) const {
    throw ferry::Error(ferry::Errc::io, ferry::concat("cannot create the shared memory ", ferry::quote(name_), ": ",
                                                      std::generic_category().message(code)));
  }

  std::string name_;
  std::uint64_t size_;
  void* data_ = nullptr;
};

class SharedMemory final : public ferry::Location {
 public:
  std::string tag(const void* data) const override {
    const std::lock_guard lock{mutex_};
    const auto found = names_.find(data);
    return found == names_.end() ? "" : "shm:" + found->second;
  }

  std::optional<ferry::Memory> restore(std::string_view tag, const ferry::Source& bytes) const override {
    if (tag != "shm" && !tag.starts_with("shm:")) return std::nullopt;
    const std::string name =
        tag == "shm" ? ferry::concat("/ferry-", ::getpid(), '-', std::random_device{}()) : std::string{tag.substr(4)};
    // The core keeps a plugin alive for as long as its buffers, so the deleter may use `this`.
    const std::shared_ptr<Segment> segment{new Segment{name, bytes.size()}, [this](Segment* dying) { release(dying); }};
    bytes.read(0, segment->data(), bytes.size());
    const std::lock_guard lock{mutex_};
    names_[segment->data()] = segment->name();
    return ferry::Memory{segment->data(), segment};
  }

 private:
  void release(Segment* segment) const {
    const std::lock_guard lock{mutex_};
    names_.erase(segment->data());
    delete segment;
  }

  // Calls come from many threads at once.
  mutable std::mutex mutex_;
  mutable std::map<const void*, std::string> names_;
};

}  // namespace

// It goes before "cpu", whose tagger claims all memory that the host can read.
FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "shm", .summary = "POSIX shared memory", .priority = 50},
                      std::make_shared<SharedMemory>());
}
