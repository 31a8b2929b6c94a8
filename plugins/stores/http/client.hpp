// Requests that follow redirects and outlast passing faults.
#pragma once

#include <atomic>
#include <mutex>

#include "connection.hpp"
#include "ferry/process.hpp"

namespace ferry::http {

/// A bearer token, and the one origin that may see it.
struct Credentials {
  std::string origin;
  std::string token;
  bool is_withheld = false;  ///< Whether the user's settings forbid sending one.
};

/// Which requests on the way to a file say what range is wanted.
enum class Ranging {
  always,
  /// Not those for a "/resolve/" address of the Hub. It answers with a signed address, which may then be good only for
  /// the range that was asked for.
  after_resolving
};

/// Thread-safe.
class Client {
 public:
  Client(const Session& session, const StoreCaller& caller, Credentials credentials);

  const StoreCaller& caller() const { return caller_; }
  /// Whether the user vouches that files do not change while they are read.
  bool assumes_unchanged() const { return assumes_unchanged_; }

  /// The last response, which may be a refusal. It has the "x-" headers of the redirects that led to it too.
  Response get(const Url& url, Receiver& receiver, Ranging ranging = Ranging::always);
  /// A small document. `text` stays empty if it is refused.
  Response get(const Url& url, std::string& text);
  /// For a listing that comes in several documents, of that size together.
  void require_listing_within_limit(std::uint64_t size) const;
  /// Says why a request for `url` got this response.
  [[noreturn]] void refuse(const Url& url, const Response& response) const;

 private:
  struct IdleConnections {
    std::mutex mutex;
    std::vector<std::unique_ptr<Connection>> all;
  };

  std::unique_ptr<Connection> take_connection();
  void give_back(std::unique_ptr<Connection> connection);
  Attempt follow(Url url, Receiver& receiver, Ranging ranging);
  std::string advice_on_access(const Response& response) const;
  bool is_passing(const Attempt& attempt) const;
  void pause(const Url& url, const Attempt& attempt, unsigned failures) const;

  StoreCaller caller_;
  Credentials credentials_;
  unsigned retries_;
  long timeout_seconds_;
  std::uint64_t largest_document_;
  bool assumes_unchanged_;
  std::atomic<bool> has_been_answered_ = false;
  PerProcess<IdleConnections> idle_;  // Two processes on one connection would get each other's answers.
};

inline bool is_missing(const Response& response) { return response.status == 404 || response.status == 410; }

}  // namespace ferry::http
