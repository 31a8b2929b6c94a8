#include "client.hpp"

#include <random>
#include <thread>

namespace ferry::http {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int most_redirects = 10;
constexpr Seconds first_pause{0.25};
constexpr Seconds longest_pause{16};
constexpr Seconds longest_asked_pause{300};
constexpr Seconds nap{0.05};

class Document final : public Receiver {
 public:
  Document(std::string& text, std::uint64_t largest) : text_(text), largest_(largest) {}

  void begin(const Response& /*response*/) override { text_.clear(); }
  bool take(std::string_view bytes) override {
    if (bytes.size() > largest_ - text_.size())
      throw Error(Errc::limit, concat("the size of the server's listing is above the limit of ", largest_),
                  "if you trust the server, raise it with --limit header-bytes=N");
    text_ += bytes;
    return true;
  }

 private:
  std::string& text_;
  std::uint64_t largest_;
};

std::string outcome_of(const Attempt& attempt) {
  return attempt.code == CURLE_OK ? concat("HTTP ", attempt.response.status) : printable(attempt.problem);
}

}  // namespace

Client::Client(const Session& session, const StoreCaller& caller, Credentials credentials)
    : caller_(caller),
      credentials_(std::move(credentials)),
      retries_(unsigned(session.number_option("retries", 5, 0, 100))),
      timeout_seconds_(long(session.number_option("timeout", 30, 1, 86400))),
      largest_document_(session.limit(Limit::header_bytes)) {}

Response Client::get(const Url& url, Receiver& receiver) {
  for (unsigned failures = 0;; ++failures) {
    const std::string asked = receiver.range();
    Attempt attempt = follow(url, receiver);
    const bool may_pass = is_passing(attempt);
    if (attempt.code == CURLE_OK && !may_pass) return std::move(attempt.response);
    // A transfer that got somewhere has not failed in a row.
    if (receiver.range() != asked) failures = 0;
    if (!may_pass || failures == retries_) {
      const bool is_untrusted = attempt.code == CURLE_PEER_FAILED_VERIFICATION;
      throw Error(Errc::io,
                  concat("cannot fetch ", url.shown(), ": ", outcome_of(attempt),
                         failures == 0 ? "" : concat(", after ", count_of(failures + 1, "attempt"))),
                  is_untrusted ? "if you trust its issuer, name that one's certificate in SSL_CERT_FILE"
                  : may_pass   ? "try again later, or raise -i retries=N or -i timeout=SECONDS"
                               : "check the address and the network");
    }
    pause(url, attempt, failures);
  }
}

Response Client::get(const Url& url, std::string& text) {
  Document document{text, largest_document_};
  return get(url, document);
}

// libcurl could follow redirects itself, but could not tell what each of them said.
Attempt Client::follow(Url url, Receiver& receiver) {
  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock{mutex_}; !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>(caller_, timeout_seconds_);
  std::map<std::string, std::string> on_the_way;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    Attempt attempt = connection->get(url, url.origin == credentials_.origin ? credentials_.token : "", receiver);
    if (attempt.response.status != 0) has_been_answered_ = true;
    if (attempt.code != CURLE_OK || attempt.redirect.empty()) {
      attempt.response.headers.merge(on_the_way);
      const std::lock_guard lock{mutex_};
      idle_.push_back(std::move(connection));
      return attempt;
    }
    for (const auto& header : attempt.response.headers) {
      if (header.first.starts_with("x-")) on_the_way.insert(header);
    }
    Url next = within([&] { return url.shown() + " redirects"; }, [&] { return Url{attempt.redirect}; });
    if (url.is_secure() && !next.is_secure()) {
      throw Error(Errc::denied, concat(url.shown(), " redirects to ", next.shown(), ", which is not encrypted"),
                  "if you accept that, use the address that it leads to");
    }
    url = std::move(next);
  }
  throw Error(Errc::io, concat("there are more than ", most_redirects, " redirects on the way to ", url.shown()));
}

bool Client::is_passing(const Attempt& attempt) const {
  switch (attempt.code) {
    case CURLE_OK: return is_one_of(std::to_string(attempt.response.status), "408 425 429 500 502 503 504");
    // At first, the likely cause is a mistyped address.
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR: return has_been_answered_;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return true;
    default: return false;
  }
}

void Client::pause(const Url& url, const Attempt& attempt, unsigned failures) const {
  const Seconds asked{double(attempt.retry_after_seconds)};
  if (asked > longest_asked_pause) {
    throw Error(Errc::io,
                concat("cannot fetch ", url.shown(), ": ", outcome_of(attempt), ", and the server asks to wait ",
                       attempt.retry_after_seconds, " seconds"),
                "try again then");
  }
  // Requests that failed together should not come back together.
  std::random_device entropy;
  const double spread = std::uniform_real_distribution{1.0, 1.5}(entropy);
  const Seconds backed_off = std::min(first_pause * std::exp2(failures), longest_pause) * spread;
  const auto end = std::chrono::steady_clock::now() + std::max(asked, backed_off);
  while (std::chrono::steady_clock::now() < end) {
    caller_.stop_if_cancelled();
    std::this_thread::sleep_for(nap);
  }
}

// The server's own words are left out, since they may repeat what it was sent.
void Client::refuse(const Url& url, const Response& response) const {
  const std::string cause = response.header("x-error-code");
  const auto error = [&](const std::string& what, const std::string& remedy) {
    return Error(Errc::io, concat("cannot fetch ", url.shown(), ": ", what, " (HTTP ", response.status, ')'), remedy);
  };
  const std::string about_token = response.url.origin != credentials_.origin
                                      ? "check your access; a signed address may have expired"
                                  : credentials_.token.empty() ? "set HF_TOKEN to a token that may read it"
                                                               : "check that your token is valid and may read it";
  if (cause == "GatedRepo") throw error("the repository is gated", "accept its terms on its page, and " + about_token);
  if (cause == "RevisionNotFound") throw error("there is no such revision", "check what follows the '@'");
  if (cause == "RepoNotFound")
    throw error("there is no such repository, or it is private", "check its name, or " + about_token);
  if (response.status == 401 || response.status == 403) throw error("access is denied", about_token);
  if (is_missing(response)) throw error("it is not there", "check the address");
  throw error("the server refused", "check the address");
}

}  // namespace ferry::http
