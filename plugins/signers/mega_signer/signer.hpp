#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::mega {

/// The signature is a footer overlay. MEGA's own covers only the payload's bytes, so a second one covers the rest.
class TrustSigner final : public Signer {
 public:
  std::string sign(const Source& file, std::string_view private_key, std::string_view certificates,
                   const Session& session) const override;
  SignatureCheck check(const Source& file, std::string_view roots, const Session& session) const override;
};

}  // namespace ferry::mega
