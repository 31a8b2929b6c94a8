// Groups bytes by their place within an element, which helps a compressor: the first byte of every element (a plane),
// then the second of every element, and so on. The parameter is the element size.
#include "ferry/plugin.hpp"

namespace ferry {
namespace {

constexpr std::uint64_t block_bytes = 1 << 20;
// Each block takes one read per plane, so wider elements would be read in crumbs.
constexpr std::int64_t widest_element = 4096;

/// Calls `work(width)`, with a constant for the usual widths so that its loops can be vectorised.
template <class Work>
void with_width(std::size_t width, const Work& work) {
  switch (width) {
    case 2: return work(std::integral_constant<std::size_t, 2>{});
    case 4: return work(std::integral_constant<std::size_t, 4>{});
    case 8: return work(std::integral_constant<std::size_t, 8>{});
    default: return work(width);
  }
}

/// Hands out its output as it is made, a block of elements at a time.
class BlockStream : public ByteStream {
 public:
  BlockStream(Source input, std::int64_t width) : input_(input), width_(std::size_t(width)) {
    if (width > widest_element)
      throw Error(Errc::unsupported,
                  concat("cannot shuffle elements of ", width, " bytes; the most is ", widest_element));
    if (width < 1 || input.size() % width_ != 0)
      malformed("elements of ", width, " bytes cannot be shuffled in data of ", input.size(), " bytes");
    element_count_ = input.size() / width_;
    block_elements_ = std::min(element_count_, block_bytes / width_);
    read_.resize(block_elements_ * width_);
  }

  std::size_t pull(std::span<std::byte> buffer) final {
    if (ready_.empty()) ready_ = next_block();
    const std::size_t count = std::min(buffer.size(), ready_.size());
    std::copy_n(ready_.data(), count, buffer.data());
    ready_ = ready_.subspan(count);
    return count;
  }

 protected:
  /// Empty at the end.
  virtual std::span<const std::byte> next_block() = 0;

  Source input_;
  std::size_t width_;
  std::uint64_t element_count_ = 0;
  std::size_t block_elements_ = 0;
  std::uint64_t next_element_ = 0;
  std::vector<std::byte> read_;
  std::vector<std::byte> made_;

 private:
  std::span<const std::byte> ready_;
};

/// Passes over its input once for each plane, unless one block holds it all.
class Shuffler final : public BlockStream {
 public:
  using BlockStream::BlockStream;

 private:
  std::span<const std::byte> next_block() override {
    if (plane_ == width_) return {};
    const std::size_t count = std::min<std::uint64_t>(block_elements_, element_count_ - next_element_);
    if (plane_ == 0 || count < element_count_) input_.read(next_element_ * width_, read_.data(), count * width_);
    made_.resize(count);
    with_width(width_, [count, plane = plane_, from = read_.data(), to = made_.data()](auto width) {
      for (std::size_t at = 0; at < count; ++at) to[at] = from[at * width + plane];
    });
    next_element_ += count;
    if (next_element_ == element_count_) {
      next_element_ = 0;
      ++plane_;
    }
    return made_;
  }

  std::size_t plane_ = 0;
};

class Unshuffler final : public BlockStream {
 public:
  using BlockStream::BlockStream;

 private:
  std::span<const std::byte> next_block() override {
    const std::size_t count = std::min<std::uint64_t>(block_elements_, element_count_ - next_element_);
    for (std::size_t plane = 0; plane < width_; ++plane)
      input_.read(plane * element_count_ + next_element_, read_.data() + plane * count, count);
    made_.resize(count * width_);
    with_width(width_, [count, from = read_.data(), to = made_.data()](auto width) {
      for (std::size_t at = 0; at < count; ++at) {
        for (std::size_t plane = 0; plane < width; ++plane) to[at * width + plane] = from[plane * count + at];
      }
    });
    next_element_ += count;
    return made_;
  }
};

class ByteShuffle final : public Codec {
 public:
  std::unique_ptr<ByteStream> decode(const Source& input, std::int64_t width) const override {
    return std::make_unique<Unshuffler>(input, width);
  }
  std::unique_ptr<ByteStream> encode(const Source& input, std::int64_t width) const override {
    return std::make_unique<Shuffler>(input, width);
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_codec({.name = "byte-shuffle", .summary = "Groups bytes by their place in an element", .priority = 100},
                   std::make_shared<ferry::ByteShuffle>());
}
