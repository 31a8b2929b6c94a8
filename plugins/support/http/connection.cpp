#include "http/connection.hpp"

#include "http/trust.hpp"

namespace ferry::http {
namespace {

constexpr long buffer_bytes = 256 << 10;
// Reading a redirect's or a refusal's body keeps the connection usable, which is worth only so much.
constexpr std::size_t most_refusal_bytes = 64 << 10;

/// What libcurl's callbacks work on.
class Transfer {
 public:
  Transfer(CURL* handle, const Request& request, Response& response, Receiver& receiver)
      : handle_(handle), request_(request), response_(response), receiver_(receiver) {}

  CURLcode run() {
    curl_easy_setopt(handle_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(handle_, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(handle_, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(handle_, CURLOPT_READDATA, this);
    curl_easy_setopt(handle_, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(handle_, CURLOPT_SEEKDATA, this);
    curl_easy_setopt(handle_, CURLOPT_SEEKFUNCTION, on_rewind);
    const CURLcode code = curl_easy_perform(handle_);
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_OK) begin();
    return has_hung_up_ ? CURLE_OK : code;
  }

 private:
  static std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t size, void* user) {
    auto& self = *static_cast<Transfer*>(user);
    self.keeping_failure([&] { self.has_hung_up_ = !self.take({data, size}); });
    return self.failure_ || self.has_hung_up_ ? 0 : size;
  }

  static std::size_t on_room(char* buffer, std::size_t /*one*/, std::size_t room, void* user) {
    auto& self = *static_cast<Transfer*>(user);
    const std::optional<Body>& body = self.request_.body;
    if (!body || self.sent_bytes_ >= body->size) return 0;
    const std::size_t count = std::min<std::uint64_t>(room, body->size - self.sent_bytes_);
    self.keeping_failure([&] { body->read(self.sent_bytes_, {reinterpret_cast<std::byte*>(buffer), count}); });
    self.sent_bytes_ += count;
    return self.failure_ ? CURL_READFUNC_ABORT : count;
  }

  // libcurl starts a body again if a connection that it had kept turns out to be closed.
  static int on_rewind(void* user, curl_off_t offset, int /*from_start*/) {
    static_cast<Transfer*>(user)->sent_bytes_ = std::uint64_t(offset);
    return CURL_SEEKFUNC_OK;
  }

  static int on_progress(void* user, curl_off_t /*expected*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    auto& self = *static_cast<Transfer*>(user);
    self.keeping_failure([&] { self.request_.poll(); });
    return self.failure_ ? 1 : 0;
  }

  template <class Work>
  void keeping_failure(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void begin() {
    if (response_.status != 0) return;
    curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &response_.status);
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(handle_, CURLH_HEADER, -1, header)) != nullptr;) {
      // A header that is a list may come as several lines, which means the same as one with commas.
      const std::string name = lower_case(header->name);
      std::string& value = response_.headers[name];
      value = !value.empty() && is_one_of(name, "link ratelimit") ? concat(value, ", ", header->value) : header->value;
    }
    if (response_.is_success()) receiver_.begin(response_);
  }

  bool take(std::string_view bytes) {
    begin();
    if (response_.is_success()) return receiver_.take(bytes);
    response_.refusal += bytes;
    return response_.refusal.size() <= most_refusal_bytes;
  }

  CURL* handle_;
  const Request& request_;
  Response& response_;
  Receiver& receiver_;
  std::exception_ptr failure_;
  std::uint64_t sent_bytes_ = 0;
  bool has_hung_up_ = false;
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Connection::Connection(long timeout_seconds)
    : timeout_seconds_(timeout_seconds), handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) throw Error(Errc::plugin, "libcurl cannot start");
}

void Connection::set_options(const Request& request) {
  CURL* handle = handle_.get();
  curl_easy_reset(handle);  // It keeps the connections.
  curl_easy_setopt(handle, CURLOPT_URL, request.url.text().c_str());
  curl_easy_setopt(handle, CURLOPT_RANGE, request.range.empty() ? nullptr : request.range.c_str());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, problem_.data());
  curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(handle, CURLOPT_HTTP_CONTENT_DECODING, 0L);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "tensorferry");
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, buffer_bytes);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout_seconds_);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout_seconds_ * request.patience);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  set_trusted_issuers(handle, request.trusted_issuers);

  if (request.method == "HEAD") curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
  if (request.method != "GET") curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.body) {
    curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, curl_off_t(request.body->size));
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, buffer_bytes);
  }
  if (const std::optional<Signing>& signing = request.signing) {
    curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, concat("aws:amz:", signing->region, ':', signing->service).c_str());
    curl_easy_setopt(handle, CURLOPT_USERNAME, signing->key_id.c_str());
    curl_easy_setopt(handle, CURLOPT_PASSWORD, signing->secret.c_str());
  }
}

Attempt Connection::send(const Request& request, Receiver& receiver) {
  CURL* handle = handle_.get();
  set_options(request);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  for (const auto& [name, value] : request.headers) {
    curl_slist* first = curl_slist_append(headers.get(), concat(name, ": ", value).c_str());
    if (first == nullptr) throw std::bad_alloc{};
    if (!headers) headers.reset(first);
  }
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());

  Attempt attempt{{request.url, !request.range.empty()}};
  attempt.code = Transfer{handle, request, attempt.response, receiver}.run();
  if (attempt.code != CURLE_OK)
    attempt.problem = problem_.front() == '\0' ? curl_easy_strerror(attempt.code) : problem_.data();
  const char* redirect = nullptr;
  curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
  attempt.redirect = view(redirect);
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
  attempt.retry_after_seconds = seconds;
  return attempt;
}

}  // namespace ferry::http
