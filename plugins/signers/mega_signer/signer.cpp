#include "signer.hpp"

#include <ctime>

#include "crypto.hpp"
#include "header_statement.hpp"
#include "mega/header.hpp"
#include "mega/keys.hpp"
#include "mega/metadata.hpp"
#include "statement.hpp"

namespace ferry::mega {
namespace {

constexpr std::string_view format_key = "mega.trust.certificate.format";
constexpr std::string_view leaf_key = "mega.trust.certificate.leaf_pem";
constexpr std::string_view chain_key = "mega.trust.certificate.chain_pem";
constexpr std::string_view statement_key = "mega.trust.signature.statement";
constexpr std::string_view algorithm_key = "mega.trust.signature.algorithm";
constexpr std::string_view value_key = "mega.trust.signature.value";
constexpr std::string_view certificate_format = "x509-pem-v1";

constexpr std::uint64_t seconds_per_day = 24 * 60 * 60;
constexpr std::uint64_t latest_start = 253'402'300'799;  // The end of the year 9999.
constexpr std::uint64_t most_days = 100'000;

Algorithm algorithm_named(std::string_view name) {
  if (name == "sha256-rsa-pss") return Algorithm::rsa_pss;
  if (name == "sha256-rsa-pkcs1" || name == "sha256-rsa") return Algorithm::rsa_pkcs1;
  if (name == "sha256-ecdsa") return Algorithm::ecdsa;
  malformed("its algorithm ", quote(name), " is unknown");
}

std::string payload_digest(const Source& file, const Header& header) {
  return hex(sha256(file.window(header.payload_start, header.payload_size())));
}

std::string date_of(std::int64_t seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  std::string text(48, '\0');
  text.resize(::gmtime_r(&time, &parts) == nullptr ? 0 : std::strftime(text.data(), text.size(), "%F %R UTC", &parts));
  return text.empty() ? concat("Unix time ", seconds) : text;
}

const char* password_of(const Session& session) {
  const auto variable = session.option("password-env");
  if (!variable) return nullptr;
  const char* password = std::getenv(std::string{*variable}.c_str());
  if (password == nullptr) throw Error(Errc::invalid_argument, "there is no environment variable " + quote(*variable));
  return password;
}

Statement statement_for(const X509& leaf, const Session& session) {
  const std::uint64_t start = session.number_option("valid-from", std::uint64_t(std::time(nullptr)), 0, latest_start);
  const std::uint64_t days = session.number_option("valid-days", 365, 1, most_days);
  return {subject_of(leaf),
          std::string{session.option("model-id").value_or("model")},
          "",
          std::int64_t(start),
          std::int64_t(start + days * seconds_per_day),
          true};
}

/// Only the last overlay counts, so the new one repeats what the old one said beside its signature.
Value overlay_to_keep(const Footer& footer) {
  Value kept = Value::dict();
  for (std::size_t at = 0; at < footer.metadata.entry_count(); ++at) {
    const std::string& name = footer.metadata.key_at(at).text;
    if (name != key::payload_sha256 && !name.starts_with(key::trust_prefix))
      kept.append(name, footer.metadata.value_at(at));
  }
  return kept;
}

std::string_view required_text(const Header& header, std::string_view name) {
  const std::string_view text = find_text(header.metadata, name).value_or("");
  if (text.empty()) malformed("it lacks ", quote(name));
  return text;
}

void require_signed_header(const Source& file, const Header& header, const X509& leaf, Algorithm algorithm) {
  const auto signature = find_text(header.footer.metadata, header_signature_key);
  if (!signature) malformed("its header was signed too, and that signature has been removed");
  if (!signature_holds(header_statement(file, header.payload_start, header.footer.metadata), from_base64(*signature),
                       leaf, algorithm))
    malformed("its tensor names, shapes, dtypes, offsets or metadata have changed since it was signed");
}

std::string account_of(const Statement& statement) {
  const std::string terms =
      concat(" as model ", quote(statement.model_id), ", valid until ", date_of(statement.expires_at));
  if (statement.has_header_signature) {
    return concat(quote(statement.publisher), " signed the header and the payload", terms,
                  "; that covers this file's tensor names, shapes, dtypes, offsets, metadata and values");
  }
  return concat(quote(statement.publisher), " signed only the payload", terms,
                "; tensor names, shapes, dtypes, offsets and metadata are unsigned, and may have been changed");
}

/// Returns what the signature says, or throws why it does not hold.
Statement examine(const Source& file, const Header& header, const std::vector<Certificate>& roots) {
  if (const std::string_view format = required_text(header, format_key); format != certificate_format)
    malformed("its certificate format ", quote(format), " is unknown");
  const std::vector<Certificate> leaves = read_certificates(required_text(header, leaf_key));
  if (leaves.empty()) malformed("it has no certificate");
  X509& leaf = *leaves.front();

  const std::string_view text = required_text(header, statement_key);
  Statement statement = Statement::parse(text);
  const Algorithm algorithm = algorithm_named(required_text(header, algorithm_key));
  if (!signature_holds(text, from_base64(required_text(header, value_key)), leaf, algorithm))
    malformed("its statement was not signed with its certificate's key");
  if (statement.publisher != subject_of(leaf))
    malformed("it names the publisher ", quote(statement.publisher), ", but is signed by ", quote(subject_of(leaf)));
  require_code_signing(leaf);

  const std::int64_t now = std::time(nullptr);
  if (now < statement.created_at) malformed("it is not valid before ", date_of(statement.created_at));
  if (now >= statement.expires_at) malformed("it expired on ", date_of(statement.expires_at));
  if (!roots.empty()) require_chain(leaf, read_certificates(find_text(header.metadata, chain_key).value_or("")), roots);
  if (statement.has_header_signature) require_signed_header(file, header, leaf, algorithm);
  if (statement.payload_sha256 != payload_digest(file, header))
    malformed("the payload has changed since it was signed");
  return statement;
}

}  // namespace

std::string TrustSigner::sign(const Source& file, std::string_view private_key, std::string_view certificates,
                              const Session& session) const {
  const Key signing_key = read_private_key(private_key, password_of(session));
  const std::vector<Certificate> chain = read_certificates(certificates);
  if (chain.empty()) throw Error(Errc::invalid_argument, "no certificate was given", "give one in PEM form");
  X509& leaf = *chain.front();
  if (const EVP_PKEY* public_key = X509_get0_pubkey(&leaf);
      public_key == nullptr || EVP_PKEY_eq(public_key, signing_key.get()) != 1) {
    throw Error(Errc::invalid_argument,
                "the private key does not belong to the certificate of " + quote(subject_of(leaf)),
                "the signer's own certificate comes first, before any intermediates");
  }
  require_code_signing(leaf);
  if (X509_cmp_current_time(X509_get0_notAfter(&leaf)) < 0)
    session.warn("the signer's certificate has expired, so no one will trust the signature");
  std::string intermediates;
  for (const Certificate& one : std::span{chain}.subspan(1)) intermediates += to_pem(*one);
  const std::string algorithm =
      concat("sha256-", session.option("algorithm").value_or(is_elliptic(*signing_key) ? "ecdsa" : "rsa-pss"));

  const Header header = read_header(file, session);
  Statement statement = statement_for(leaf, session);
  statement.payload_sha256 = payload_digest(file, header);
  const std::string text = statement.text();

  Footer footer{checked_add(header.footer.generation, 1), header.footer.base_size, overlay_to_keep(header.footer)};
  const auto add = [&footer](std::string_view name, std::string_view value) {
    footer.metadata.append(name, Value::string(value));
  };
  add(key::payload_sha256, statement.payload_sha256);
  add(format_key, certificate_format);
  add(leaf_key, to_pem(leaf));
  add(chain_key, intermediates);
  add(statement_key, text);
  add(algorithm_key, algorithm);
  add(value_key, to_base64(sign_bytes(text, *signing_key, algorithm_named(algorithm))));
  const std::string header_text = header_statement(file, header.payload_start, footer.metadata);
  add(header_signature_key, to_base64(sign_bytes(header_text, *signing_key, algorithm_named(algorithm))));
  const std::string block = footer_block(footer.metadata);
  return block + footer_trailer(footer, file.size(), block.size(), sha256(block));
}

SignatureCheck TrustSigner::check(const Source& file, std::string_view roots, const Session& session) const {
  const Header header = read_header(file, session);
  if (header.metadata.find(value_key) == nullptr && header.metadata.find(statement_key) == nullptr) return {};
  const std::vector<Certificate> anchors =
      within([] { return "in the trusted roots"; }, [&] { return read_certificates(roots); });
  if (anchors.empty() && !roots.empty())
    throw Error(Errc::invalid_argument, "the trusted roots hold no certificate", "give certificates in PEM form");
  try {
    const Statement statement = examine(file, header, anchors);
    return {anchors.empty() ? Signature::unanchored : Signature::trusted, account_of(statement)};
  } catch (const Error& error) {
    const Errc code = error.code();
    if (code != Errc::malformed && code != Errc::invalid_argument && code != Errc::denied) throw;
    return {Signature::rejected, error.message()};
  }
}

}  // namespace ferry::mega
