// Bytes that can be read at any offset from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferry/checked.hpp"

struct ferry_source {};

namespace ferry::core {

class Arena;
class Window;

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

class Source : public ferry_source {
 public:
  Source(Arena& arena, std::uint64_t size) : arena_(arena), size_(size) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// Owns the sources that are made from this one.
  Arena& arena() const { return arena_; }
  std::uint64_t size() const { return size_; }

  /// Fails as a truncated file, naming `what`, unless that range exists.
  void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const;
  void read(std::uint64_t offset, Bytes buffer) const {
    require(offset, buffer.size(), "a read");
    if (!buffer.empty()) read_within_bounds(offset, buffer);
  }

  /// For a source of F32 that can round its own values: fills `buffer` with BF16, from the value at byte `offset` on.
  /// Returns false if the values must be read and cast instead.
  virtual bool try_read_as_bf16(std::uint64_t /*offset*/, Bytes /*buffer*/) const { return false; }

  /// Says that a range will be read soon, after those that were expected before it. A distant source fetches ahead.
  virtual void expect(std::uint64_t /*offset*/, std::uint64_t /*count*/) const {}
  /// Whether reading in order is much cheaper than jumping about.
  virtual bool is_sequential() const { return false; }
  /// Whether its bytes are worked out from those of other sources, beyond decoding them.
  virtual bool is_computed() const { return false; }
  /// What it is decoded or computed from.
  virtual std::vector<const Source*> inputs() const { return {}; }
  virtual const Window* as_window() const { return nullptr; }
  /// The name of the file that its bytes come from; empty if there is none.
  virtual std::string file_name() const;
  /// For a source with no inputs: text that changes when its bytes do. Empty if that cannot be known.
  virtual std::string version() const { return {}; }
  /// The same as an earlier release spelled it, which a resume record may hold.
  virtual std::string former_version() const { return version(); }

 private:
  virtual void read_within_bounds(std::uint64_t offset, Bytes buffer) const = 0;

  Arena& arena_;
  std::uint64_t size_;
};

/// Its texts share one allocation, since a checkpoint may have millions.
class Checksum {
 public:
  Checksum(std::string_view algorithm, std::string_view expected, std::string_view label);

  std::string_view algorithm() const { return {texts_.get(), algorithm_bytes_}; }
  std::string_view expected() const { return {texts_.get() + algorithm_bytes_, expected_bytes_}; }
  std::string_view label() const { return texts_.get() + algorithm_bytes_ + expected_bytes_; }

 private:
  std::unique_ptr<char[]> texts_;
  std::uint32_t algorithm_bytes_;
  std::uint32_t expected_bytes_;
};

class Window : public Source {
 public:
  Window(const Source& parent, std::uint64_t offset, std::uint64_t size, std::optional<Checksum> checksum = {});

  const Source& parent() const { return parent_; }
  std::uint64_t offset() const { return offset_; }
  const std::optional<Checksum>& checksum() const { return checksum_; }

  void expect(std::uint64_t offset, std::uint64_t count) const override { parent_.expect(offset_ + offset, count); }
  bool is_sequential() const override { return parent_.is_sequential(); }
  bool is_computed() const override { return parent_.is_computed(); }
  std::vector<const Source*> inputs() const override { return {&parent_}; }
  const Window* as_window() const override { return this; }

  /// Remembered, so that many views of one storage pay for one pass.
  enum class Outcome { unknown, held, failed };
  mutable std::atomic<Outcome> outcome = Outcome::unknown;
  /// The id of the thread whose turn it is to verify it, or 0.
  mutable std::atomic<int> verifying_thread = 0;

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override { parent_.read(offset_ + offset, buffer); }

  const Source& parent_;
  std::uint64_t offset_;
  std::optional<Checksum> checksum_;
};

/// A place in a source that is not a window.
struct Address {
  const Source* source;
  std::uint64_t offset;
};

Address resolve(const Source& source, std::uint64_t offset);

}  // namespace ferry::core
