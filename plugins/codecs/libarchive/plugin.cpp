// The compressors that libarchive decodes. It is slow to load, so nothing else is in this plugin.
#include "ferry/plugin.hpp"

#include <archive.h>

#include "common/padding.hpp"

namespace ferry {
namespace {

constexpr std::uint64_t input_block_bytes = 128 << 10;

struct Filter {
  const char* name;
  const char* summary;
  int code;
};

constexpr std::array<Filter, 2> filters{{
    {"bzip2", "Decodes bzip2 files", ARCHIVE_FILTER_BZIP2},
    {"lz4", "Decodes LZ4 frames", ARCHIVE_FILTER_LZ4},
}};

class Decoder final : public ByteStream {
 public:
  Decoder(Source input, Filter filter) : input_(input), filter_(filter) {
    if (!reader_) throw std::bad_alloc{};
    // Naming the filter keeps libarchive from decoding further layers, which no limit would see. It warns, and so is
    // refused here, if it would have to run another program.
    if (archive_read_append_filter(reader_.get(), filter.code) != ARCHIVE_OK) {
      throw Error(Errc::unsupported, concat("the installed libarchive was built without ", filter.name),
                  "unpack the file first");
    }
    require(archive_read_support_format_raw(reader_.get()));
    require(archive_read_support_format_empty(reader_.get()));
    require(archive_read_open(reader_.get(), this, nullptr, feed, nullptr));
    archive_entry* entry = nullptr;
    is_empty_ = require(archive_read_next_header(reader_.get(), &entry)) == ARCHIVE_EOF;
  }

  std::size_t pull(std::span<std::byte> buffer) override {
    const la_ssize_t count = is_empty_ ? 0 : require(archive_read_data(reader_.get(), buffer.data(), buffer.size()));
    // libarchive takes whatever it does not recognise for the end, be it a second stream with a damaged start.
    if (count == 0 && !is_zeros_from(input_, std::uint64_t(archive_filter_bytes(reader_.get(), -1))))
      refuse("other bytes follow its last stream");
    return std::size_t(count);
  }

 private:
  static la_ssize_t feed(archive* /*reader*/, void* self, const void** bytes) {
    auto& decoder = *static_cast<Decoder*>(self);
    try {
      const std::uint64_t count = std::min(input_block_bytes, decoder.input_.size() - decoder.position_);
      decoder.block_ = decoder.input_.read(decoder.position_, count);
      decoder.position_ += count;
      *bytes = decoder.block_.data();
      return la_ssize_t(decoder.block_.size());
    } catch (...) {
      decoder.read_failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  la_ssize_t require(la_ssize_t status) const {
    if (read_failure_) std::rethrow_exception(read_failure_);
    if (status >= 0) return status;
    const char* cause = archive_error_string(reader_.get());
    refuse(cause != nullptr ? cause : "it cannot be decoded");
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(Errc::malformed, concat("the ", filter_.name, " data is damaged: ", printable(cause)),
                "download or copy the file again");
  }

  Source input_;
  Filter filter_;
  std::uint64_t position_ = 0;
  std::string block_;
  std::exception_ptr read_failure_;  ///< An exception may not pass through libarchive.
  bool is_empty_ = false;
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
};

class FilterCodec final : public Codec {
 public:
  explicit FilterCodec(Filter filter) : filter_(filter) {}

  std::unique_ptr<ByteStream> decode(const Source& input, std::int64_t /*parameter*/) const override {
    return std::make_unique<Decoder>(input, filter_);
  }

 private:
  Filter filter_;
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  for (const ferry::Filter& filter : ferry::filters) {
    plugin.add_codec({.name = filter.name, .summary = filter.summary, .priority = 100},
                     std::make_shared<ferry::FilterCodec>(filter));
  }
}
