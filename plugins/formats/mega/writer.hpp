#pragma once

#include "ferry/interfaces.hpp"
#include "mega/directory.hpp"

namespace ferry::mega {

/// The header comes first but holds checksums and sizes, so it is laid out at its final size and patched at the end.
class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
  void finish(Layout& layout) override;

 private:
  struct Options {
    ChecksumKind checksum = ChecksumKind::none;
    ChecksumKind payload_checksum = ChecksumKind::none;
    bool compresses = false;
    bool shuffles = false;
    std::int64_t level = 0;
    double max_ratio = 0;
    std::uint64_t alignment = 0;
  };

  static Options options_of(const Session& session);
  std::uint32_t shuffle_width(const Dtype& type) const;
  void append_tensor(std::size_t index);
  /// `payload_digest` has the size of the chosen kind.
  std::string header(std::uint64_t payload_size, std::string_view payload_digest) const;
  void keep_end_from_looking_like_a_footer();

  Options options_;
  bool is_shard_ = false;
  std::uint64_t fixed_key_count_ = 0;
  std::string fixed_metadata_;
  std::vector<Entry> entries_;
  std::uint64_t payload_start_ = 0;
  Output file_;
};

}  // namespace ferry::mega
