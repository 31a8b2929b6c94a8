// Raw deflate, as in a zip archive.
#include "ferry/plugin.hpp"

#include <zlib.h>

namespace ferry {
namespace {

constexpr std::uint64_t input_block_bytes = 64 << 10;

class Inflater final : public ByteStream {
 public:
  explicit Inflater(Source input) : input_(input), block_(std::min(input.size(), input_block_bytes)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc{};
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() override { inflateEnd(&stream_); }

  std::size_t pull(std::span<std::byte> buffer) override {
    const auto capacity = uInt(std::min<std::size_t>(buffer.size(), UINT32_MAX));
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = capacity;
    while (!has_ended_ && stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      has_ended_ = status == Z_STREAM_END;
      if (status != Z_OK && !has_ended_) {
        throw Error(Errc::malformed,
                    concat("the deflate data is damaged: ", stream_.msg != nullptr ? stream_.msg : "it ends early"),
                    "download or copy the file again");
      }
    }
    return capacity - stream_.avail_out;
  }

 private:
  void refill() {
    stream_.next_in = block_.data();
    stream_.avail_in = uInt(std::min<std::uint64_t>(block_.size(), input_.size() - position_));
    input_.read(position_, block_.data(), stream_.avail_in);
    position_ += stream_.avail_in;
  }

  Source input_;
  std::uint64_t position_ = 0;
  std::vector<Bytef> block_;
  z_stream stream_{};
  bool has_ended_ = false;
};

class Deflate final : public Codec {
 public:
  std::unique_ptr<ByteStream> decode(const Source& input, std::int64_t /*parameter*/) const override {
    return std::make_unique<Inflater>(input);
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_codec({.name = "deflate", .summary = "Decodes compressed zip records", .priority = 100},
                   std::make_shared<ferry::Deflate>());
}
