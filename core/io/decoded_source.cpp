#include "io/decoded_source.hpp"

#include "context/context.hpp"

namespace ferry::core {
namespace {

// A header is read once for its checksum and once to parse it; more passes than that are worth a spool.
constexpr int most_passes = 3;
constexpr std::uint64_t skip_block_bytes = 128 << 10;
constexpr std::uint64_t peek_bytes = 4 << 10;

class SpooledSource final : public Source {
 public:
  SpooledSource(const Source& input, const Arena::Spooled& spooled)
      : Source(input.arena(), spooled.size), input_(input), range_(spooled.range) {}
  std::vector<const Source*> inputs() const override { return {&input_}; }

 private:
  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    range_.file->read_at(range_.offset + offset, buffer);
  }

  const Source& input_;
  Arena::SpoolRange range_;
};

}  // namespace

CodecStream::CodecStream(const Extension& codec, Direction direction, const Source& input, std::int64_t parameter)
    : codec_(codec.bind<ferry_codec>()), stream_(nullptr, codec_.release_stream) {
  const auto open = direction == Direction::decode ? codec_.open_decoder : codec_.open_encoder;
  if (open == nullptr) throw Error(Errc::unsupported, concat("codec ", quote(codec.name), " only decodes"));
  const ferry_codec_call call{sizeof(ferry_codec_call), input.arena().context().host(), &input, parameter};
  void* stream = nullptr;
  check(open(codec_.self, &call, &stream));
  if (stream == nullptr) throw Error(Errc::plugin, concat("codec ", quote(codec.name), " gave no stream"));
  stream_.reset(stream);
}

std::size_t CodecStream::pull(Bytes buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    std::size_t count = 0;
    check(codec_.pull(stream_.get(), buffer.data() + filled, buffer.size() - filled, &count));
    if (count > buffer.size() - filled) throw Error(Errc::plugin, "a codec gave more bytes than were asked for");
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

void DecodedSource::read_within_bounds(std::uint64_t offset, Bytes buffer) const {
  std::unique_lock lock{mutex_};
  if (!spool_) {
    try {
      const bool behind = offset < position_;
      if (behind && (offset > 0 || starts_ >= most_passes)) {
        const Arena::SpoolRange spool = arena().reserve_spool(size());
        restart();
        decode_up_to(size(), &spool);
        spool_ = spool;
      } else {
        const int starts_before = starts_;
        if (behind || !stream_) restart();
        decode_up_to(offset, nullptr);
        decode_next(buffer);
        // After a look at a header, starting again is cheap, and a decoder kept for each of many records is not.
        if (position_ <= peek_bytes && position_ < size()) {
          stream_.reset();
          position_ = 0;
          starts_ = starts_before;
        }
        return;
      }
    } catch (...) {
      stream_.reset();
      position_ = 0;
      throw;
    }
  }
  lock.unlock();
  spool_->file->read_at(spool_->offset + offset, buffer);
}

void DecodedSource::restart() const {
  stream_ = std::make_unique<CodecStream>(codec_, CodecStream::Direction::decode, input_, parameter_);
  position_ = 0;
  starts_ = std::min(starts_ + 1, most_passes);
}

void DecodedSource::decode_next(Bytes buffer) const {
  const std::size_t count = stream_->pull(buffer);
  position_ += count;
  if (count < buffer.size()) malformed("the ", codec_.name, " data holds ", position_, " bytes, not ", size());
  if (position_ < size()) return;
  std::byte extra{};
  if (stream_->pull({&extra, 1}) != 0) malformed("the ", codec_.name, " data holds more than ", size(), " bytes");
  stream_.reset();
}

void DecodedSource::decode_up_to(std::uint64_t offset, const Arena::SpoolRange* keep_in) const {
  std::vector<std::byte> block(std::min(offset - position_, skip_block_bytes));
  while (position_ < offset) {
    const std::uint64_t start = position_;
    const Bytes piece = Bytes{block}.first(std::min<std::uint64_t>(block.size(), offset - start));
    decode_next(piece);
    if (keep_in != nullptr) keep_in->file->write_at(keep_in->offset + start, piece);
  }
}

const Source& decode(const Source& input, const Extension& codec, std::int64_t parameter, std::uint64_t size) {
  Arena& arena = input.arena();
  if (size != FERRY_UNKNOWN_SIZE) return arena.make<DecodedSource>(input, codec, parameter, size);
  CodecStream stream{codec, CodecStream::Direction::decode, input, parameter};
  const Arena::Spooled spooled = arena.spool_stream([&stream](Bytes buffer) { return stream.pull(buffer); });
  return arena.make<SpooledSource>(input, spooled);
}

}  // namespace ferry::core
