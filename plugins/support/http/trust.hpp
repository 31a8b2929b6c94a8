// Choosing the certificates that a TLS connection trusts.
#pragma once

#include <curl/curl.h>

#include <string>

namespace ferry::http {

/// Makes a handle that was just reset trust the issuers in `bundle`, a PEM file. If that is empty, it trusts those that
/// the environment names, or else the system's.
void set_trusted_issuers(CURL* handle, const std::string& bundle);

}  // namespace ferry::http
