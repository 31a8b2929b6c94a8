// Reading bytes through the host.
#pragma once

#include <bit>
#include <optional>
#include <span>

#include "ferry/checked.hpp"
#include "ferry/host.h"

namespace ferry {

static_assert(std::endian::native == std::endian::little, "TensorFerry runs on little-endian machines only");

template <class Number>
Number load_le(const void* bytes) {
  Number value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class Number>
void append_le(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

struct Checksum {
  std::string algorithm;  ///< "crc32", or the name of a digest plugin.
  std::string expected;
  std::string label;  ///< For the error: "record 'data/3'".

  static Checksum crc32(std::uint32_t value, std::string label) {
    Checksum made{"crc32", {}, std::move(label)};
    append_le(made.expected, value);
    return made;
  }
};

/// A handle on bytes that can be read at any offset from any thread. Valid while its checkpoint lives.
class Source {
 public:
  Source() = default;
  Source(const ferry_host* host, const ferry_source* handle) : host_(host), handle_(handle) {}

  explicit operator bool() const { return handle_ != nullptr; }
  const ferry_source* handle() const { return handle_; }
  std::uint64_t size() const { return host_->source_size(handle_); }
  /// Of the file that its bytes come from; empty if there is none.
  std::string_view file_name() const { return view(host_->source_name(handle_)); }

  void read(std::uint64_t offset, void* buffer, std::size_t size) const {
    check(host_->source_read(handle_, offset, buffer, size));
  }

  /// Checks the bounds before it allocates.
  std::string read(std::uint64_t offset, std::uint64_t count) const {
    require(offset, count, "the data");
    std::string bytes(count, '\0');
    read(offset, bytes.data(), bytes.size());
    return bytes;
  }

  std::string read_all() const { return read(0, size()); }

  /// Says that a range will be read soon, so that a distant source can fetch several at once.
  void expect(std::uint64_t offset, std::uint64_t count) const { host_->source_expect(handle_, offset, count); }

  /// Fails as a truncated file, naming `what`, unless that range exists.
  void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
    if (offset <= size() && count <= size() - offset) return;
    throw Error(Errc::truncated, concat("truncated: ", what, " needs ", count, " bytes at offset ", offset,
                                        ", but it ends at ", size()));
  }

  /// Checks its checksums now. Tensor data needs no such call: the core verifies what it moves.
  void verify() const { check(host_->source_verify(handle_)); }

  Source window(std::uint64_t offset, std::uint64_t count, const std::optional<Checksum>& checksum = {}) const {
    auto described = sized<ferry_checksum>();
    if (checksum) {
      described.algorithm = checksum->algorithm.c_str();
      described.expected = to_c(checksum->expected);
      described.label = to_c(checksum->label);
    }
    const ferry_source* made = nullptr;
    check(host_->source_window(handle_, offset, count, checksum ? &described : nullptr, &made));
    return {host_, made};
  }

  /// With FERRY_UNKNOWN_SIZE, all of it is decoded now to learn the size.
  Source decoded(const char* codec, std::uint64_t decoded_size, std::int64_t parameter = 0) const {
    const ferry_codec_step step{codec, parameter};
    const ferry_source* made = nullptr;
    check(host_->source_decode(handle_, &step, decoded_size, &made));
    return {host_, made};
  }

 private:
  const ferry_host* host_ = nullptr;
  const ferry_source* handle_ = nullptr;
};

inline bool has_same_bytes(const Source& one, const Source& other) {
  constexpr std::uint64_t step = 128 << 10;
  if (one.size() != other.size()) return false;
  std::string blocks(2 * std::min(step, one.size()), '\0');
  for (std::uint64_t at = 0; at < one.size(); at += step) {
    const std::uint64_t count = std::min(step, one.size() - at);
    one.read(at, blocks.data(), count);
    other.read(at, &blocks[count], count);
    if (std::memcmp(blocks.data(), &blocks[count], count) != 0) return false;
  }
  return true;
}

}  // namespace ferry
