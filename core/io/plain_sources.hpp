// Sources that hold their bytes as they are.
#pragma once

#include <functional>

#include "io/arena.hpp"

namespace ferry::core {

class FileSource final : public Source {
 public:
  FileSource(Arena& arena, const FilePool::Member& file) : Source(arena, file.status().size), file_(file) {
    if (arena.mapping != Mapping::off && size() > 0) mapped_ = file.open()->map(0, size(), os::Sharing::copy_on_write);
    if (arena.mapping == Mapping::shared) file.watch().allow_writes();
  }

  const FilePool::Member& file() const { return file_; }
  std::string file_name() const override { return file_.path().filename(); }
  // Images and package stores give all their files one modification time, so the name alone would not do.
  std::string version() const override {
    std::error_code ignored;
    return concat(std::filesystem::weakly_canonical(file_.path(), ignored).native(), ' ', size(), ' ',
                  file_.status().modified_ns);
  }

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    if (mapped_) {
      std::memcpy(buffer.data(), mapped_.get() + offset, buffer.size());
    } else {
      file_.open()->read_at(offset, buffer);
    }
    file_.watch().after_read(offset, buffer, [this] { return file_.open(); });
  }

  const FilePool::Member& file_;
  std::shared_ptr<std::byte> mapped_;
};

/// Bytes that a function supplies: a caller's memory or stream, a device, a plugin's computation.
class FunctionSource : public Source {
 public:
  using Read = std::function<void(std::uint64_t offset, Bytes buffer)>;

  FunctionSource(Arena& arena, std::uint64_t size, Read read, std::vector<const Source*> inputs = {})
      : Source(arena, size), read_(std::move(read)), inputs_(std::move(inputs)) {}

  /// Which part of a file or window a computation reads is unknown, but it will want all of a tensor that it was given.
  void expect(std::uint64_t /*offset*/, std::uint64_t count) const override {
    for (const Source* input : inputs_) {
      if (count == size() && input->as_window() == nullptr && !input->inputs().empty()) input->expect(0, input->size());
    }
  }
  std::vector<const Source*> inputs() const override { return inputs_; }
  bool is_computed() const override { return !inputs_.empty(); }
  bool is_sequential() const override {
    return std::any_of(inputs_.begin(), inputs_.end(), [](const Source* input) { return input->is_sequential(); });
  }

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    const DeferredChecks::Suspended may_keep_its_inputs;
    read_(offset, buffer);
  }

  Read read_;
  std::vector<const Source*> inputs_;
};

/// Bytes that it keeps itself.
class TextSource final : public Source {
 public:
  TextSource(Arena& arena, std::string_view text) : Source(arena, text.size()), text_(text) {}
  std::string version() const override { return "text " + text_; }

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    std::memcpy(buffer.data(), text_.data() + offset, buffer.size());
  }

  std::string text_;
};

inline FunctionSource::Read reading_memory(const void* data) {
  return [data](std::uint64_t offset, Bytes buffer) {
    std::memcpy(buffer.data(), static_cast<const std::byte*>(data) + offset, buffer.size());
  };
}

/// For a file that has no path, such as standard input. Reads fail once it has changed.
inline FunctionSource::Read reading_file(std::shared_ptr<const os::File> file, std::uint64_t start = 0) {
  auto watch = std::make_shared<ChangeWatch>(*file, file->status(), "the input");
  return [file = std::move(file), watch = std::move(watch), start](std::uint64_t offset, Bytes buffer) {
    file->read_at(start + offset, buffer);
    watch->after_read(start + offset, buffer, [&file] { return file; });
  };
}

}  // namespace ferry::core
