#include "http/transport.hpp"

#include <cmath>
#include <random>
#include <thread>

namespace ferry::http {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr long too_many_requests = 429;
constexpr Seconds first_pause{0.25};
constexpr Seconds longest_pause{16};
constexpr Seconds longest_asked_pause{300};
constexpr Seconds nap{0.05};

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
  return attempt.code == CURLE_OK
             ? concat("HTTP ", attempt.response.status, attempt.problem.empty() ? "" : " ", attempt.problem)
             : printable(attempt.problem);
}

void pause(const std::string& action, const Poll& poll, const Attempt& attempt, unsigned failures) {
  const auto renewal =
      attempt.response.status == too_many_requests ? seconds_to_renewal(attempt.response) : std::nullopt;
  const auto asked_seconds = renewal.value_or(std::max<std::int64_t>(attempt.retry_after_seconds, 0));
  if (Seconds{double(asked_seconds)} > longest_asked_pause) {
    throw Error(Errc::io,
                concat(action, ": ", outcome_of(attempt), ", and the server asks to wait ", asked_seconds, " seconds"),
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
    poll();
    std::this_thread::sleep_for(nap);
  }
}

}  // namespace

Library::Library() {
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw Error(Errc::plugin, "libcurl cannot start");
}

Library::~Library() { curl_global_cleanup(); }

std::vector<ferry_option> transport_options(std::uint32_t direction) {
  return {{"connections", "N", "Requests in flight at once (default 8)", direction},
          {"retries", "N", "Of a request that fails in passing (default 5)", direction},
          {"timeout", "SECONDS", "How long a server may be silent (default 30)", direction}};
}

Transport::Transport(const Session& session, std::string_view option_flag)
    : option_flag_(option_flag),
      connections_(unsigned(session.number_option("connections", 8, 1, 256))),
      retries_(unsigned(session.number_option("retries", 5, 0, 100))),
      timeout_seconds_(long(session.number_option("timeout", 30, 1, 86400))),
      largest_document_(session.limit(Limit::header_bytes)) {}

Attempt Transport::send(const Request& request, Receiver& receiver) {
  std::unique_ptr<Connection> connection = take_connection();
  Attempt attempt = connection->send(request, receiver);
  if (attempt.response.status != 0) has_been_answered_ = true;
  attempt.is_passing = is_passing(attempt);
  IdleConnections& idle = idle_.get();
  const std::lock_guard lock{idle.mutex};
  idle.all.push_back(std::move(connection));
  return attempt;
}

Response Transport::persist(const std::string& action, const Poll& poll, const Receiver& receiver,
                            const std::function<Attempt()>& attempt, unsigned most_retries) const {
  for (unsigned failures = 0;; ++failures) {
    const std::string asked = receiver.range();
    Attempt made = attempt();
    if (made.code == CURLE_OK && !made.is_passing) return std::move(made.response);
    // A transfer that got somewhere has not failed in a row.
    if (receiver.range() != asked) failures = 0;
    if (!made.is_passing || failures == std::min(retries_, most_retries)) {
      const bool is_untrusted = made.code == CURLE_PEER_FAILED_VERIFICATION;
      throw Error(Errc::io,
                  concat(action, ": ", outcome_of(made),
                         failures == 0 ? "" : concat(", after ", count_of(failures + 1, "attempt"))),
                  is_untrusted      ? "if you trust its issuer, name that one's certificate in SSL_CERT_FILE; for a "
                                      "public server, check that the package ca-certificates is installed"
                  : made.is_passing ? concat("try again later, or raise ", option_flag_, " retries=N or ", option_flag_,
                                             " timeout=SECONDS")
                                    : "check the address and the network");
    }
    pause(action, poll, made, failures);
  }
}

void Transport::require_listing_within_limit(std::uint64_t size) const {
  if (size <= largest_document_) return;
  throw Error(Errc::limit, concat("the size of the server's listing is above the limit of ", largest_document_),
              "if you trust the server, raise it with --limit header-bytes=N");
}

std::unique_ptr<Connection> Transport::take_connection() {
  IdleConnections& idle = idle_.get();
  const std::lock_guard lock{idle.mutex};
  if (idle.all.empty()) return std::make_unique<Connection>(timeout_seconds_);
  std::unique_ptr<Connection> connection = std::move(idle.all.back());
  idle.all.pop_back();
  return connection;
}

bool Transport::is_passing(const Attempt& attempt) const {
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

}  // namespace ferry::http
