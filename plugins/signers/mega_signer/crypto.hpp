// The little of OpenSSL that MEGA's signatures need. Each function throws ferry::Error to refuse.
#pragma once

#include <openssl/evp.h>
#include <openssl/x509.h>

#include "ferry/source.hpp"

namespace ferry::mega {

template <auto Free>
struct Releaser {
  template <class Object>
  void operator()(Object* object) const {
    Free(object);
  }
};
template <class Object, auto Free>
using Owned = std::unique_ptr<Object, Releaser<Free>>;

using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;

enum class Algorithm { rsa_pss, rsa_pkcs1, ecdsa };

std::string sha256(const Source& source);
std::string sha256(std::string_view bytes);

std::string to_base64(std::string_view bytes);
std::string from_base64(std::string_view text);

/// Never prompts. `password` may be null.
Key read_private_key(std::string_view pem, const char* password);
bool is_elliptic(const EVP_PKEY& key);

std::string sign_bytes(std::string_view bytes, EVP_PKEY& key, Algorithm algorithm);
bool signature_holds(std::string_view bytes, std::string_view signature, const X509& signer, Algorithm algorithm);

/// Skips PEM blocks of other kinds.
std::vector<Certificate> read_certificates(std::string_view pem);
std::string to_pem(const X509& certificate);
/// In RFC 2253 form.
std::string subject_of(const X509& certificate);
void require_code_signing(X509& certificate);
void require_chain(X509& leaf, const std::vector<Certificate>& intermediates, const std::vector<Certificate>& roots);

}  // namespace ferry::mega
