// LZMA in its three wrappings. libarchive would decode them too, but sets no limit on the window that a file asks for.
#include "ferry/plugin.hpp"

#include <lzma.h>

#include "common/padding.hpp"

namespace ferry {
namespace {

constexpr std::uint64_t input_block_bytes = 128 << 10;
// The largest window is the one that zstd allows, and the decoder's own tables come on top of it.
constexpr std::uint64_t most_memory = (128 + 8) << 20;

enum class Wrapping { xz, lzma_file, zip_record };

struct Variant {
  const char* name;
  const char* summary;
  Wrapping wrapping;
};

constexpr std::array<Variant, 3> variants{{
    {"xz", "Decodes xz files", Wrapping::xz},
    {"lzma", "Decodes the files of xz's forerunner", Wrapping::lzma_file},
    {"zip-lzma", "Decodes zip records that are compressed with LZMA", Wrapping::zip_record},
}};

class Decoder final : public ByteStream {
 public:
  /// `size` is that of a zip record whose stream has no end mark, or else -1.
  Decoder(Source input, Variant variant, std::int64_t size) : input_(input), variant_(variant) {
    if (variant.wrapping == Wrapping::zip_record) replace_zip_header(size);
    require(variant.wrapping == Wrapping::xz ? lzma_stream_decoder(&stream_, most_memory, LZMA_CONCATENATED)
                                             : lzma_alone_decoder(&stream_, most_memory));
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() override { lzma_end(&stream_); }

  std::size_t pull(std::span<std::byte> buffer) override {
    stream_.next_out = reinterpret_cast<std::uint8_t*>(buffer.data());
    stream_.avail_out = buffer.size();
    while (!has_ended_ && stream_.avail_out > 0) {
      if (stream_.avail_in == 0) read_block();
      const lzma_ret status = lzma_code(&stream_, stream_.avail_in == 0 ? LZMA_FINISH : LZMA_RUN);
      has_ended_ = status == LZMA_STREAM_END;
      if (!has_ended_) require(status);
      // The decoder of xz reads on to the end of the file itself.
      if (has_ended_ && variant_.wrapping == Wrapping::lzma_file && !is_zeros_from(input_, stream_.total_in))
        refuse("other bytes follow its last stream");
    }
    return buffer.size() - stream_.avail_out;
  }

 private:
  /// A zip record has a version, a length and five bytes of settings, where a file has those settings and a size.
  void replace_zip_header(std::int64_t size) {
    constexpr std::uint64_t settings_offset = 4;
    constexpr std::uint64_t settings_bytes = 5;
    std::string header = input_.read(settings_offset, settings_bytes);
    append_le(header, size);
    position_ = settings_offset + settings_bytes;
    feed(std::move(header));
  }

  void read_block() {
    feed(input_.read(position_, std::min(input_block_bytes, input_.size() - position_)));
    position_ += block_.size();
  }

  void feed(std::string bytes) {
    block_ = std::move(bytes);
    stream_.next_in = reinterpret_cast<const std::uint8_t*>(block_.data());
    stream_.avail_in = block_.size();
  }

  void require(lzma_ret status) const {
    switch (status) {
      case LZMA_OK: return;
      case LZMA_MEM_ERROR: throw std::bad_alloc{};
      case LZMA_MEMLIMIT_ERROR:
        throw Error(Errc::unsupported,
                    concat("the ", variant_.name, " data needs a window of more than 128 MiB of memory"),
                    "unpack it first");
      case LZMA_OPTIONS_ERROR:
        throw Error(Errc::unsupported, concat("the ", variant_.name, " data has settings that liblzma does not know"),
                    "unpack it first, with the program that packed it");
      case LZMA_BUF_ERROR: refuse("it ends early");
      default: refuse("it cannot be decoded");
    }
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(Errc::malformed, concat("the ", variant_.name, " data is damaged: ", cause),
                "download or copy the file again");
  }

  Source input_;
  Variant variant_;
  std::uint64_t position_ = 0;
  std::string block_;
  lzma_stream stream_{};
  bool has_ended_ = false;
};

class Lzma final : public Codec {
 public:
  explicit Lzma(Variant variant) : variant_(variant) {}

  std::unique_ptr<ByteStream> decode(const Source& input, std::int64_t parameter) const override {
    return std::make_unique<Decoder>(input, variant_, parameter);
  }

 private:
  Variant variant_;
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  for (const ferry::Variant& variant : ferry::variants) {
    plugin.add_codec({.name = variant.name, .summary = variant.summary, .priority = 100},
                     std::make_shared<ferry::Lzma>(variant));
  }
}
