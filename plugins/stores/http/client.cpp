#include "client.hpp"

#include <random>
#include <thread>

namespace ferry::http {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int most_redirects = 10;
constexpr long too_many_requests = 429;
constexpr Seconds first_pause{0.25};
constexpr Seconds longest_pause{16};
constexpr Seconds longest_asked_pause{300};
constexpr Seconds nap{0.05};

class Document final : public Receiver {
 public:
  Document(const Client& client, std::string& text) : client_(client), text_(text) {}

  void begin(const Response& /*response*/) override { text_.clear(); }
  bool take(std::string_view bytes) override {
    client_.require_listing_within_limit(text_.size() + bytes.size());
    text_ += bytes;
    return true;
  }

 private:
  const Client& client_;
  std::string& text_;
};

/// The seconds until every quota that is used up is renewed, by a header like `"api";r=0;t=55`, in which r counts the
/// requests that remain. Empty if none is used up.
std::optional<std::uint64_t> seconds_to_renewal(const Response& response) {
  std::string quotas = response.header("ratelimit");
  std::erase(quotas, ' ');
  std::optional<std::uint64_t> longest;
  for (const std::string_view quota : split(quotas, ',')) {
    const std::vector<std::string_view> parameters = split(quota, ';');
    if (std::find(parameters.begin(), parameters.end(), "r=0") == parameters.end()) continue;
    for (const std::string_view parameter : parameters) {
      if (parameter.starts_with("t=")) longest = std::max(longest, parse_number<std::uint64_t>(parameter.substr(2)));
    }
  }
  return longest;
}

std::string outcome_of(const Attempt& attempt) {
  return attempt.code == CURLE_OK ? concat("HTTP ", attempt.response.status) : printable(attempt.problem);
}

}  // namespace

Client::Client(const Session& session, const StoreCaller& caller, Credentials credentials)
    : caller_(caller),
      credentials_(std::move(credentials)),
      retries_(unsigned(session.number_option("retries", 5, 0, 100))),
      timeout_seconds_(long(session.number_option("timeout", 30, 1, 86400))),
      largest_document_(session.limit(Limit::header_bytes)),
      assumes_unchanged_(session.flag_option("assume-unchanged", false)) {}

Response Client::get(const Url& url, Receiver& receiver, Ranging ranging) {
  for (unsigned failures = 0;; ++failures) {
    const std::string asked = receiver.range();
    Attempt attempt = follow(url, receiver, ranging);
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
  Document document{*this, text};
  return get(url, document);
}

void Client::require_listing_within_limit(std::uint64_t size) const {
  if (size <= largest_document_) return;
  throw Error(Errc::limit, concat("the size of the server's listing is above the limit of ", largest_document_),
              "if you trust the server, raise it with --limit header-bytes=N");
}

std::unique_ptr<Connection> Client::take_connection() {
  IdleConnections& idle = idle_.get();
  const std::lock_guard lock{idle.mutex};
  if (idle.all.empty()) return std::make_unique<Connection>(caller_, timeout_seconds_);
  std::unique_ptr<Connection> connection = std::move(idle.all.back());
  idle.all.pop_back();
  return connection;
}

void Client::give_back(std::unique_ptr<Connection> connection) {
  IdleConnections& idle = idle_.get();
  const std::lock_guard lock{idle.mutex};
  idle.all.push_back(std::move(connection));
}

// libcurl could follow redirects itself, but could not tell what each of them said.
Attempt Client::follow(Url url, Receiver& receiver, Ranging ranging) {
  std::unique_ptr<Connection> connection = take_connection();
  std::map<std::string, std::string> on_the_way;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    // A mirror, or the old name of a repository, leads to another address that is still to be resolved.
    const bool is_resolving = ranging == Ranging::after_resolving && url.path.find("/resolve/") != std::string::npos;
    Attempt attempt = connection->get(url, url.origin == credentials_.origin ? credentials_.token : "",
                                      is_resolving ? "" : receiver.range(), receiver);
    if (attempt.response.status != 0) has_been_answered_ = true;
    if (attempt.code != CURLE_OK || attempt.redirect.empty()) {
      attempt.response.headers.merge(on_the_way);
      give_back(std::move(connection));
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
  const auto renewal =
      attempt.response.status == too_many_requests ? seconds_to_renewal(attempt.response) : std::nullopt;
  const auto asked_seconds = renewal.value_or(std::max<std::int64_t>(attempt.retry_after_seconds, 0));
  if (Seconds{double(asked_seconds)} > longest_asked_pause) {
    throw Error(Errc::io,
                concat("cannot fetch ", url.shown(), ": ", outcome_of(attempt), ", and the server asks to wait ",
                       asked_seconds, " seconds"),
                "try again then");
  }
  // The time to a renewal may be rounded down.
  const Seconds asked{double(asked_seconds + (renewal ? 1 : 0))};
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

std::string Client::advice_on_access(const Response& response) const {
  if (response.url.origin != credentials_.origin) return "check your access; a signed address may have expired";
  if (credentials_.is_withheld) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps any token from being sent";
  return credentials_.token.empty() ? "set HF_TOKEN to a token that may read it"
                                    : "check that your token is valid and may read it";
}

// The server's own words are left out, since they may repeat what it was sent.
void Client::refuse(const Url& url, const Response& response) const {
  const std::string cause = response.header("x-error-code");
  const auto error = [&](const std::string& what, const std::string& remedy) {
    return Error(Errc::io, concat("cannot fetch ", url.shown(), ": ", what, " (HTTP ", response.status, ')'), remedy);
  };
  const std::string about_token = advice_on_access(response);
  if (cause == "GatedRepo") throw error("the repository is gated", "accept its terms on its page, and " + about_token);
  if (cause == "RevisionNotFound") throw error("there is no such revision", "check what follows the '@'");
  if (cause == "RepoNotFound")
    throw error("there is no such repository, or it is private", "check its name, or " + about_token);
  if (response.status == 401 || response.status == 403) throw error("access is denied", about_token);
  if (is_missing(response)) throw error("it is not there", "check the address");
  throw error("the server refused", "check the address");
}

}  // namespace ferry::http
