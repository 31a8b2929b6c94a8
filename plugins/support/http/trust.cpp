#include "http/trust.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "http/environment.hpp"

namespace ferry::http {
namespace {

constexpr std::array system_bundles{
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL, Amazon Linux
    "/etc/pki/tls/certs/ca-bundle.crt",                   // Their older name for it
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem",
};

bool is_readable(const char* path) { return ::access(path, R_OK) == 0; }

/// libcurl knows where the distribution that built it keeps its certificates, but a wheel takes it to others.
void use_system_bundle(CURL* handle) {
  const char* built_in = nullptr;
  curl_easy_getinfo(handle, CURLINFO_CAINFO, &built_in);
  if (built_in == nullptr || is_readable(built_in)) return;
  const auto* const found = std::find_if(system_bundles.begin(), system_bundles.end(), is_readable);
  // A missing file would fail every connection, even one whose issuer is in SSL_CERT_DIR.
  const char* const bundle = found == system_bundles.end() ? nullptr : *found;
  curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
  curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, bundle);
}

}  // namespace

void set_trusted_issuers(CURL* handle, const std::string& bundle) {
  use_system_bundle(handle);
  // The curl command reads these variables, but its library does not.
  const std::string named = bundle.empty() ? first_set({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) : bundle;
  if (!named.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, named.c_str());
  if (const std::string folder = environment("SSL_CERT_DIR"); !folder.empty())
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
}

}  // namespace ferry::http
