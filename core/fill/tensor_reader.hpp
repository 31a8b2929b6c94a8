// Turning a tensor's chunks into dense values.
#pragma once

#include "fill/verifier.hpp"

namespace ferry::core {

/// Memory that is allocated when first needed, and never cleared.
class Scratch {
 public:
  Bytes get(std::size_t size);
  void release() { *this = {}; }

 private:
  std::unique_ptr<std::byte[]> memory_;
  std::size_t capacity_ = 0;
};

/// For one thread. Checksums are the caller's business.
class TensorReader {
 public:
  explicit TensorReader(std::size_t block_bytes) : block_bytes_(block_bytes) {}

  /// Any range of the dense bytes of any tensor, cast.
  void read(const Tensor& tensor, std::uint64_t offset, Bytes out);
  /// As `read`, for a range that does not cut through a grain. Shows the claims, one for each chunk or none, the
  /// stored bytes.
  void read_whole_grains(const Tensor& tensor, std::uint64_t offset, Bytes out,
                         std::span<const Verifier::Claim> claims = {});
  /// The same for a linear tensor.
  void read_linear(const Tensor& tensor, std::uint64_t offset, Bytes out, const Verifier::Claim& claim);
  /// A box, in blocks, dense and not yet cast. `claims` has one for each chunk, or none. If a dense chunk has a
  /// claim, the box must be one stretch of the tensor.
  void read_box(const Tensor& tensor, const Box& box, std::byte* out, std::span<const Verifier::Claim> claims = {});

  /// The bytes that can only be read together.
  static std::uint64_t grain(const Tensor& tensor);

 private:
  void read_stored_blocks(const Tensor& tensor, std::uint64_t first, std::uint64_t count, std::byte* out,
                          std::span<const Verifier::Claim> claims);
  /// Has `read_stored(stored_offset, buffer)` fill `out`, through a cast if one is pending.
  template <class ReadStored>
  void read_and_cast(const Tensor& tensor, std::uint64_t offset, Bytes out, const ReadStored& read_stored);

  std::size_t block_bytes_;
  Scratch before_cast_;
  Scratch gathered_;
};

/// The tensor's dense bytes. It keeps its own copy of the tensor.
std::unique_ptr<Source> make_tensor_source(Arena& arena, const Tensor& tensor);

/// Carries out the tensor's pending cast on some of its stored elements.
void cast(const Tensor& tensor, ConstBytes stored, std::byte* out);

void require_data(const Tensor& tensor);

}  // namespace ferry::core
