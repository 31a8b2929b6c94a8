#include "crypto.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>

namespace ferry::mega {
namespace {

constexpr std::uint64_t block_bytes = 128 << 10;
constexpr std::size_t longest_text = 16 << 20;

using Bio = Owned<BIO, BIO_free>;
using DigestContext = Owned<EVP_MD_CTX, EVP_MD_CTX_free>;

/// Also leaves OpenSSL's error queue empty for whoever else in the process uses it.
std::string take_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason == nullptr ? "no reason was given" : reason;
}

void require(bool succeeded, std::string_view action) {
  if (!succeeded) throw Error(Errc::plugin, concat("OpenSSL cannot ", action, ": ", take_reason()));
}

const unsigned char* data_of(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }
unsigned char* room_of(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

int length_of(std::string_view text) {
  if (text.size() > longest_text) malformed("a key, certificate or signature takes ", text.size(), " bytes");
  return int(text.size());
}

Bio reader_of(std::string_view text) {
  Bio bio{BIO_new_mem_buf(text.empty() ? "" : text.data(), length_of(text))};
  require(bio != nullptr, "allocate memory");
  return bio;
}

template <class Print>
std::string printed(const Print& print) {
  const Bio bio{BIO_new(BIO_s_mem())};
  require(bio && print(bio.get()), "print a certificate");
  char* text = nullptr;
  const auto size = std::size_t(BIO_get_mem_data(bio.get(), &text));
  return std::string{view(ferry_str{text, size})};
}

int give_password(char* buffer, int capacity, int /*is_writing*/, void* password) {
  const std::string_view text = view(static_cast<const char*>(password));
  if (password == nullptr || text.size() > std::size_t(capacity)) return -1;
  return int(text.copy(buffer, text.size()));
}

class Sha256 {
 public:
  Sha256() { require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1, "compute SHA-256"); }

  void add(std::string_view bytes) {
    require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "compute SHA-256");
  }
  std::string finish() {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    require(EVP_DigestFinal_ex(context_.get(), room_of(digest), nullptr) == 1, "compute SHA-256");
    return digest;
  }

 private:
  DigestContext context_{EVP_MD_CTX_new()};
};

/// `start` is EVP_DigestSignInit or EVP_DigestVerifyInit.
DigestContext begin(decltype(&EVP_DigestSignInit) start, EVP_PKEY& key, Algorithm algorithm) {
  const bool fits =
      algorithm == Algorithm::ecdsa
          ? is_elliptic(key)
          : EVP_PKEY_is_a(&key, "RSA") == 1 || (algorithm == Algorithm::rsa_pss && EVP_PKEY_is_a(&key, "RSA-PSS") == 1);
  if (!fits) {
    throw Error(Errc::invalid_argument,
                concat("the algorithm needs an ", algorithm == Algorithm::ecdsa ? "EC" : "RSA", " key, and the key is ",
                       view(EVP_PKEY_get0_type_name(&key))),
                "MEGA has rsa-pss and rsa-pkcs1 for RSA keys, and ecdsa for EC keys");
  }
  DigestContext context{EVP_MD_CTX_new()};
  EVP_PKEY_CTX* settings = nullptr;
  require(context && start(context.get(), &settings, EVP_sha256(), nullptr, &key) == 1, "use the key");
  require(algorithm != Algorithm::rsa_pss || (EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0 &&
                                              EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) > 0),
          "use RSA-PSS");
  return context;
}

void free_stack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

}  // namespace

std::string sha256(const Source& source) {
  Sha256 sum;
  std::string block;
  for (std::uint64_t at = 0; at < source.size(); at += block.size()) {
    block.resize(std::min(block_bytes, source.size() - at));
    source.read(at, block.data(), block.size());
    sum.add(block);
  }
  return sum.finish();
}

std::string sha256(std::string_view bytes) {
  Sha256 sum;
  sum.add(bytes);
  return sum.finish();
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(std::size_t(EVP_EncodeBlock(room_of(text), data_of(bytes), length_of(bytes))));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int count = EVP_DecodeBlock(room_of(bytes), data_of(text), length_of(text));
  // OpenSSL decodes the padding as zeros, and forgives more than the format does.
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::size_t(std::max(count - padding, 0)));
  if (to_base64(bytes) != text) malformed("its value is not base64");
  return bytes;
}

Key read_private_key(std::string_view pem, const char* password) {
  Key key{PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, give_password, const_cast<char*>(password))};
  if (key) return key;
  const std::string reason = take_reason();
  if (pem.find("ENCRYPTED") == std::string_view::npos)
    throw Error(Errc::invalid_argument, "cannot read the private key: " + reason, "give a private key in PEM form");
  throw Error(Errc::invalid_argument,
              password == nullptr ? "the private key is encrypted" : "the password does not open the private key",
              "put its password into an environment variable, and name that with -o password-env=NAME");
}

bool is_elliptic(const EVP_PKEY& key) { return EVP_PKEY_is_a(&key, "EC") == 1; }

std::string sign_bytes(std::string_view bytes, EVP_PKEY& key, Algorithm algorithm) {
  const DigestContext context = begin(EVP_DigestSignInit, key, algorithm);
  auto size = std::size_t(EVP_PKEY_get_size(&key));
  std::string signature(size, '\0');
  require(EVP_DigestSign(context.get(), room_of(signature), &size, data_of(bytes), bytes.size()) == 1, "sign");
  signature.resize(size);
  return signature;
}

bool signature_holds(std::string_view bytes, std::string_view signature, const X509& signer, Algorithm algorithm) {
  EVP_PKEY* key = X509_get0_pubkey(&signer);
  if (key == nullptr) malformed("its certificate's key cannot be read: ", take_reason());
  const DigestContext context = begin(EVP_DigestVerifyInit, *key, algorithm);
  const bool holds =
      EVP_DigestVerify(context.get(), data_of(signature), signature.size(), data_of(bytes), bytes.size()) == 1;
  ERR_clear_error();
  return holds;
}

std::vector<Certificate> read_certificates(std::string_view pem) {
  const Bio bio = reader_of(pem);
  std::vector<Certificate> certificates;
  while (Certificate next{PEM_read_bio_X509(bio.get(), nullptr, give_password, nullptr)})
    certificates.push_back(std::move(next));
  const bool has_ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string reason = take_reason();
  if (!has_ended) throw Error(Errc::invalid_argument, "cannot read a certificate: " + reason);
  return certificates;
}

std::string to_pem(const X509& certificate) {
  return printed([&](BIO* bio) { return PEM_write_bio_X509(bio, &certificate) == 1; });
}

std::string subject_of(const X509& certificate) {
  return printed(
      [&](BIO* bio) { return X509_NAME_print_ex(bio, X509_get_subject_name(&certificate), 0, XN_FLAG_RFC2253) >= 0; });
}

void require_code_signing(X509& certificate) {
  // Without the extensions OpenSSL allows every use, and megatensors none.
  const std::uint32_t present = X509_get_extension_flags(&certificate);
  if ((present & EXFLAG_KUSAGE) != 0 && (X509_get_key_usage(&certificate) & KU_DIGITAL_SIGNATURE) != 0 &&
      (present & EXFLAG_XKUSAGE) != 0 && (X509_get_extended_key_usage(&certificate) & XKU_CODE_SIGN) != 0)
    return;
  ERR_clear_error();
  throw Error(Errc::invalid_argument, "the signer's certificate is not meant for code signing",
              "it needs keyUsage=digitalSignature and extendedKeyUsage=codeSigning");
}

void require_chain(X509& leaf, const std::vector<Certificate>& intermediates, const std::vector<Certificate>& roots) {
  const Owned<X509_STORE, X509_STORE_free> store{X509_STORE_new()};
  const Owned<STACK_OF(X509), free_stack> untrusted{sk_X509_new_null()};
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context{X509_STORE_CTX_new()};
  require(store && untrusted && context, "allocate memory");
  for (const Certificate& root : roots) require(X509_STORE_add_cert(store.get(), root.get()) == 1, "use a root");
  for (const Certificate& one : intermediates) require(sk_X509_push(untrusted.get(), one.get()) > 0, "allocate memory");
  require(X509_STORE_CTX_init(context.get(), store.get(), &leaf, untrusted.get()) == 1, "check a chain");
  const bool holds = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (holds) return;
  throw Error(Errc::denied, concat("its signer ", quote(subject_of(leaf)), " is not trusted: ",
                                   X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get()))));
}

}  // namespace ferry::mega
