#include "connection.hpp"

#include <cstdlib>

namespace ferry::http {
namespace {

constexpr long buffer_bytes = 256 << 10;
// Reading a redirect's or a refusal's body keeps the connection usable, which is worth only so much.
constexpr std::size_t most_ignored_bytes = 64 << 10;

/// What libcurl's callbacks work on.
class Transfer {
 public:
  Transfer(CURL* handle, const StoreCaller& caller, Response& response, Receiver& receiver)
      : handle_(handle), caller_(caller), response_(response), receiver_(receiver) {}

  CURLcode run() {
    curl_easy_setopt(handle_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(handle_, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(handle_, CURLOPT_XFERINFOFUNCTION, on_progress);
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

  static int on_progress(void* user, curl_off_t /*expected*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    auto& self = *static_cast<Transfer*>(user);
    self.keeping_failure([&] { self.caller_.stop_if_cancelled(); });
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
    return response_.is_success() ? receiver_.take(bytes) : (ignored_bytes_ += bytes.size()) <= most_ignored_bytes;
  }

  CURL* handle_;
  const StoreCaller& caller_;
  Response& response_;
  Receiver& receiver_;
  std::exception_ptr failure_;
  std::size_t ignored_bytes_ = 0;
  bool has_hung_up_ = false;
};

}  // namespace

std::string environment(const char* name) { return std::string{view(std::getenv(name))}; }

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Connection::Connection(const StoreCaller& caller, long timeout_seconds)
    : caller_(caller), handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) throw Error(Errc::plugin, "libcurl cannot start");
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "tensorferry");
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, buffer_bytes);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  // The curl command reads these variables, but its library does not.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const std::string file = environment(name); !file.empty())
      curl_easy_setopt(handle, CURLOPT_CAINFO, file.c_str());
  }
  if (const std::string folder = environment("SSL_CERT_DIR"); !folder.empty())
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
}

Attempt Connection::get(const Url& url, const std::string& token, const std::string& range, Receiver& receiver) {
  CURL* handle = handle_.get();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all};
  if (!headers ||
      (!token.empty() && curl_slist_append(headers.get(), ("Authorization: Bearer " + token).c_str()) == nullptr))
    throw std::bad_alloc{};
  curl_easy_setopt(handle, CURLOPT_URL, url.text().c_str());
  curl_easy_setopt(handle, CURLOPT_RANGE, range.empty() ? nullptr : range.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, problem_.data());

  Attempt attempt{{url, !range.empty()}};
  attempt.code = Transfer{handle, caller_, attempt.response, receiver}.run();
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
