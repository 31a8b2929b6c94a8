#include "web_file.hpp"

namespace ferry::http {
namespace {

constexpr std::uint64_t head_bytes = 16 << 10;
// From a server that ignores ranges, a header is worth a download of its own. Anything further takes the whole file.
constexpr std::uint64_t largest_prefix = 8 << 20;
constexpr long partial_content = 206;
constexpr long range_not_satisfiable = 416;

std::optional<std::uint64_t> number_in(std::string_view text) {
  std::uint64_t number = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{};
  return is_number ? std::optional{number} : std::nullopt;
}

/// The whole file's, if the response tells it. A range is stated as "bytes 0-99/1234".
std::optional<std::uint64_t> size_in(const Response& response) {
  if (response.status == 200) return number_in(response.header("content-length"));
  const std::string range = response.header("content-range");
  return number_in(std::string_view{range}.substr(range.rfind('/') + 1));
}

std::string version_in(const Response& response) {
  const std::string tag = response.header("etag");
  return tag.empty() ? response.header("last-modified") : tag;
}

void require_starts_at(std::uint64_t offset, const Response& response) {
  if (const std::string encoding = response.header("content-encoding"); !encoding.empty() && encoding != "identity") {
    throw Error(Errc::unsupported, concat("the server sends ", response.url.shown(), " encoded as ", quote(encoding)),
                "download and decode it first");
  }
  if (response.status == 200) return;
  if (response.status == partial_content && response.header("content-range").starts_with(concat("bytes ", offset, '-')))
    return;
  throw Error(Errc::io, concat("the server sent another part of ", response.url.shown(), " than was asked for"),
              "download the file first");
}

class Head final : public Receiver {
 public:
  std::string range() const override { return concat("0-", head_bytes - 1); }
  void begin(const Response& response) override {
    require_starts_at(0, response);
    bytes.clear();
  }
  bool take(std::string_view more) override {
    const std::size_t room = head_bytes - bytes.size();
    bytes += more.substr(0, room);
    return more.size() <= room;
  }

  std::string bytes;
};

}  // namespace

/// Fills a buffer, over as many responses as it takes.
class WebFile::Ranges final : public Receiver {
 public:
  Ranges(WebFile& file, std::uint64_t offset, std::span<std::byte> buffer)
      : file_(file), offset_(offset), rest_(buffer) {}

  std::size_t missing() const { return rest_.size(); }

  // If the connection breaks just after the last byte, there is still a range to ask for.
  std::string range() const override { return concat(first_asked(), '-', offset_ + rest_.size() - 1); }
  void begin(const Response& response) override {
    file_.require_unchanged(response);
    require_starts_at(first_asked(), response);
    if (response.status != partial_content) file_.ignores_ranges_ = true;
  }
  bool take(std::string_view bytes) override {
    if (file_.ignores_ranges_) return false;
    const std::size_t count = bytes.copy(reinterpret_cast<char*>(rest_.data()), rest_.size());
    rest_ = rest_.subspan(count);
    offset_ += count;
    return count == bytes.size();
  }

 private:
  std::uint64_t first_asked() const { return rest_.empty() ? offset_ - 1 : offset_; }

  WebFile& file_;
  std::uint64_t offset_;
  std::span<std::byte> rest_;
};

/// Adds to the spool what it lacks, from responses that start at the file's first byte.
class WebFile::Download final : public Receiver {
 public:
  Download(const WebFile& file, Spool& spool, std::uint64_t end) : file_(file), spool_(spool), end_(end) {}

  void begin(const Response& response) override {
    file_.require_unchanged(response);
    require_starts_at(0, response);
    to_skip_ = spool_.size();
  }
  bool take(std::string_view bytes) override {
    const std::size_t skipped = std::min<std::uint64_t>(to_skip_, bytes.size());
    to_skip_ -= skipped;
    spool_.append(bytes.substr(skipped));
    return spool_.size() < end_;
  }

 private:
  const WebFile& file_;
  Spool& spool_;
  std::uint64_t end_;
  std::uint64_t to_skip_ = 0;
};

std::unique_ptr<WebFile> WebFile::open(Client& client, const Url& url) {
  Head head;
  const Response response = client.get(url, head);
  const std::string cause = response.header("x-error-code");
  if (is_missing(response) && (cause.empty() || cause == "EntryNotFound")) return nullptr;
  // An empty file has no first byte.
  if (!response.is_success() && response.status != range_not_satisfiable) client.refuse(url, response);
  return std::make_unique<WebFile>(client, url, response, std::move(head.bytes));
}

WebFile::WebFile(Client& client, const Url& url, const Response& first, std::string head)
    : client_(client),
      url_(url),
      first_(first),
      head_(std::move(head)),
      ignores_ranges_(first.status != partial_content || !size_in(first)),
      target_(first.url) {
  version = version_in(first);
  const auto stated = size_in(first);
  size = stated.value_or(head_.size());
  const bool is_whole = stated ? size <= head_.size() : first.status != partial_content && size < head_bytes;
  if (is_whole || !ignores_ranges_) return;
  client_.caller().warn(
      concat("the server does not send parts of ", url_.shown(), ", so it goes through a temporary file"));
  if (stated) return;
  download(UINT64_MAX);
  size = spool_->size();
}

void WebFile::read(std::uint64_t offset, std::span<std::byte> buffer) {
  if (offset < head_.size()) {
    const std::size_t count = head_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(), offset);
    buffer = buffer.subspan(count);
    offset += count;
  }
  Ranges ranges{*this, offset, buffer};
  while (ranges.missing() > 0 && !ignores_ranges_) {
    const std::size_t before = ranges.missing();
    get(ranges);
    if (ranges.missing() == before && !ignores_ranges_)
      throw Error(Errc::io, "the server sent an empty part of " + url_.shown());
  }
  if (ranges.missing() == 0) return;
  const std::uint64_t end = offset + buffer.size();
  const std::lock_guard lock{spool_mutex_};
  if (!spool_ || spool_->size() < end) download(end > largest_prefix / 4 ? UINT64_MAX : 4 * end);
  if (spool_->size() < end) {
    throw Error(Errc::io, concat("the server sent ", spool_->size(), " of the ", size, " bytes of ", url_.shown()),
                "try again later");
  }
  spool_->read(offset, buffer);
}

void WebFile::get(Receiver& receiver) {
  std::unique_lock lock{target_mutex_};
  const Url target = target_;
  lock.unlock();
  Response response = client_.get(target, receiver);
  // A signed address expires, and the first one leads to a fresh one.
  if (!response.is_success() && target.text() != url_.text()) response = client_.get(url_, receiver);
  if (is_missing(response) || response.status == range_not_satisfiable) changed();
  if (!response.is_success()) client_.refuse(url_, response);
  lock.lock();
  target_ = response.url;
}

void WebFile::require_unchanged(const Response& response) const {
  const auto before = size_in(first_);
  const auto now = size_in(response);
  if (version_in(response) != version || (before && now && *before != *now)) changed();
}

void WebFile::changed() const {
  throw Error(Errc::io, url_.shown() + " changed while it was in use", "try again once its upload has finished");
}

void WebFile::download(std::uint64_t end) {
  if (!spool_) spool_.emplace();
  Download receiver{*this, *spool_, end};
  get(receiver);
}

}  // namespace ferry::http
