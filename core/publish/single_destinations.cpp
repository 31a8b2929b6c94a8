// The destinations that take one file: a stream and memory.
#include "os/system.hpp"
#include "publish/destination.hpp"

namespace ferry::core {
namespace {

class SingleDestination : public Destination {
 public:
  Sink& create(const std::string& /*name*/) final {
    if (sink_)
      throw Error(Errc::unsupported, "this output is several files, which only a folder can take", "give a path");
    sink_ = make_sink();
    return *sink_;
  }

 protected:
  const Sink& sink() const { return *sink_; }

 private:
  virtual std::unique_ptr<Sink> make_sink() = 0;

  std::unique_ptr<Sink> sink_;
};

class StreamDestination final : public SingleDestination {
 public:
  explicit StreamDestination(std::function<void(ConstBytes)> write) : write_(std::move(write)) {}

  void publish(std::uint64_t size) override {
    std::vector<std::byte> block(256 << 10);
    for (std::uint64_t sent = 0; sent < size; sent += block.size()) {
      const Bytes piece = Bytes{block}.first(std::min<std::uint64_t>(block.size(), size - sent));
      sink().read(sent, piece);
      write_(piece);
    }
  }

 private:
  std::unique_ptr<Sink> make_sink() override { return FileSink::temporary(scratch_folder()); }

  std::function<void(ConstBytes)> write_;
};

class MemoryDestination final : public SingleDestination {
 public:
  explicit MemoryDestination(std::function<void(std::vector<std::byte>)> receive) : receive_(std::move(receive)) {}

  void publish(std::uint64_t /*size*/) override { receive_(std::move(bytes_)); }

 private:
  std::unique_ptr<Sink> make_sink() override {
    return std::make_unique<MemorySink>([this](std::uint64_t size) {
      // Room for a trailer, so that appending one does not move the whole file.
      if (bytes_.empty()) bytes_.reserve(size + size / 8);
      bytes_.resize(size);
      return bytes_.data();
    });
  }

  std::function<void(std::vector<std::byte>)> receive_;
  std::vector<std::byte> bytes_;
};

}  // namespace

os::Path Destination::scratch_folder() const { return os::temporary_folder(); }

std::unique_ptr<Destination> stream_destination(std::function<void(ConstBytes)> write) {
  return std::make_unique<StreamDestination>(std::move(write));
}

std::unique_ptr<Destination> memory_destination(std::function<void(std::vector<std::byte>)> receive) {
  return std::make_unique<MemoryDestination>(std::move(receive));
}

}  // namespace ferry::core
