#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::mega {

/// The signature is a footer overlay. It covers the payload's bytes and nothing of the header.
class TrustSigner final : public Signer {
 public:
  std::string sign(const Source& file, std::string_view private_key, std::string_view certificates,
                   const Session& session) const override;
  SignatureCheck check(const Source& file, std::string_view roots, const Session& session) const override;
};

}  // namespace ferry::mega
