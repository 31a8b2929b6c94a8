// Requests that follow redirects and outlast passing faults.
#pragma once

#include <atomic>
#include <mutex>

#include "connection.hpp"

namespace ferry::http {

/// A bearer token, and the one origin that may see it.
struct Credentials {
  std::string origin;
  std::string token;
};

/// Thread-safe.
class Client {
 public:
  Client(const Session& session, const StoreCaller& caller, Credentials credentials);

  const StoreCaller& caller() const { return caller_; }

  /// The last response, which may be a refusal. It has the "x-" headers of the redirects that led to it too.
  Response get(const Url& url, Receiver& receiver);
  /// A small document. `text` stays empty if it is refused.
  Response get(const Url& url, std::string& text);
  /// Says why a request for `url` got this response.
  [[noreturn]] void refuse(const Url& url, const Response& response) const;

 private:
  Attempt follow(Url url, Receiver& receiver);
  bool is_passing(const Attempt& attempt) const;
  void pause(const Url& url, const Attempt& attempt, unsigned failures) const;

  StoreCaller caller_;
  Credentials credentials_;
  unsigned retries_;
  long timeout_seconds_;
  std::uint64_t largest_document_;
  std::atomic<bool> has_been_answered_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

inline bool is_missing(const Response& response) { return response.status == 404 || response.status == 410; }

}  // namespace ferry::http
