#include "save/fingerprint.hpp"

#include "io/plain_sources.hpp"
#include "kernels/crc32.hpp"

namespace ferry::core {
namespace {

/// It guards against accidents, not against a forger.
class Hasher {
 public:
  explicit Hasher(Versions versions = Versions::current) : versions_(versions) {}

  void add(std::uint64_t number) {
    state_ = (state_ ^ number) * 0x100000001b3;
    state_ ^= state_ >> 32U;
  }
  void add(std::string_view text) {
    add(text.size());
    add(crc32_of(std::as_bytes(std::span{text})));
  }
  void add(const Shape& numbers) {
    add(numbers.size());
    for (const std::uint64_t number : numbers) add(number);
  }

  void add(const Tensor& tensor) {
    add(tensor.name);
    add(tensor.dtype.name);
    add(tensor.stored_dtype.name);
    add(std::uint64_t(tensor.on_overflow));
    for (const Chunk& chunk : tensor.chunks) {
      const Address address = resolve(*chunk.source, chunk.byte_offset);
      add(*address.source);
      add(address.offset);
      add(chunk.flags);
      for (const Shape* axes : {&chunk.box.origin, &chunk.box.extent, &chunk.strides}) add(*axes);
    }
  }

  std::string text() const { return hex({reinterpret_cast<const char*>(&state_), sizeof state_}); }
  bool is_complete() const { return is_complete_; }
  /// The local files that the tensors so far are read from.
  const std::vector<const FilePool::Member*>& files() const { return files_; }

 private:
  void add(const Source& source) {
    const auto [known, is_new] = number_of_.emplace(&source, number_of_.size());
    add(known->second);
    if (!is_new) return;
    add(source.size());
    if (const Window* window = source.as_window()) add(window->offset());
    const std::vector<const Source*> inputs = source.inputs();
    for (const Source* input : inputs) add(*input);
    if (!inputs.empty()) return;
    if (const auto* on_disk = dynamic_cast<const FileSource*>(&source)) files_.push_back(&on_disk->file());
    const std::string version = versions_ == Versions::current ? source.version() : source.former_version();
    add(version);
    if (version.empty()) is_complete_ = false;
  }

  Versions versions_;
  std::vector<const FilePool::Member*> files_;
  std::uint64_t state_ = 0xcbf29ce484222325;
  std::unordered_map<const Source*, std::size_t> number_of_;
  bool is_complete_ = true;
};

std::string identity_of(const std::vector<const FilePool::Member*>& files) {
  // Files may be opened in any order.
  std::set<std::pair<std::uint64_t, std::int64_t>> stamps;
  for (const FilePool::Member* file : files) stamps.emplace(file->status().inode, file->status().changed_ns);
  Hasher hasher;
  for (const auto& [inode, changed_ns] : stamps) {
    hasher.add(inode);
    hasher.add(std::uint64_t(changed_ns));
  }
  return stamps.empty() ? "" : hasher.text();
}

}  // namespace

Fingerprint fingerprint_of(Saving& saving, Versions versions) {
  Hasher hasher{versions};
  hasher.add(saving.checkpoint().recipe);
  hasher.add(saving.request().dtype);
  for (const auto& [name, value] : saving.request().settings) hasher.add(concat(name, '=', value));
  for (Output& output : saving.outputs()) {
    hasher.add(output.name());
    for (const Segment& segment : output.target().segments) {
      hasher.add(segment.size);
      hasher.add(segment.bytes);
      if (segment.tensor != nullptr) hasher.add(*segment.tensor);
    }
  }
  // A config holds no tensor's bytes, and yet may decide how the values are computed.
  std::vector<const FilePool::Member*> files = saving.checkpoint().arena().files();
  files.insert(files.end(), hasher.files().begin(), hasher.files().end());
  return {hasher.text(), identity_of(files), hasher.is_complete()};
}

}  // namespace ferry::core
