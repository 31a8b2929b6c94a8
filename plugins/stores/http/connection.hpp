// One request at a time, over connections that are kept open.
#pragma once

#include <curl/curl.h>

#include <array>
#include <map>

#include "ferry/store.hpp"
#include "url.hpp"

namespace ferry::http {

struct Response {
  Url url;
  bool was_range_asked = false;
  long status = 0;
  std::map<std::string, std::string> headers = {};  ///< By their names in lower case.

  bool is_success() const { return status / 100 == 2; }
  /// Empty if it was not sent.
  std::string header(const std::string& name) const;
};

/// Takes the body of a successful response, and of each new attempt at it.
class Receiver {
 public:
  virtual ~Receiver() = default;
  /// What is still missing, as "first-last"; empty for the whole file.
  virtual std::string range() const { return {}; }
  virtual void begin(const Response& response) = 0;
  /// Returns false to hang up.
  virtual bool take(std::string_view bytes) = 0;
};

struct Attempt {
  Response response;
  CURLcode code = CURLE_OK;
  std::string problem = {};  ///< What `code` means.
  std::string redirect = {};
  std::int64_t retry_after_seconds = 0;
};

/// For one thread at a time.
class Connection {
 public:
  Connection(const StoreCaller& caller, long timeout_seconds);

  /// Follows no redirect. Throws only what the receiver throws, or if it is cancelled. `token` and `range` may be
  /// empty.
  Attempt get(const Url& url, const std::string& token, const std::string& range, Receiver& receiver);

 private:
  StoreCaller caller_;
  std::array<char, CURL_ERROR_SIZE> problem_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_;
};

/// Empty if it is not set.
std::string environment(const char* name);

}  // namespace ferry::http
