#include "ferry/plugin.hpp"

#include "signer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_signer(
      {.name = "mega",
       .summary = "X.509 signatures over a MEGA file's header and payload",
       .priority = 100,
       .options = {{"algorithm", "rsa-pss|rsa-pkcs1|ecdsa",
                    "Of the signature, with SHA-256 (default rsa-pss or ecdsa, by the key)", FERRY_OPTION_WRITE},
                   {"model-id", "TEXT", "The name that the signature vouches for (default model)", FERRY_OPTION_WRITE},
                   {"valid-from", "SECONDS", "When the signature starts to hold, in Unix time (default now)",
                    FERRY_OPTION_WRITE},
                   {"valid-days", "DAYS", "How long the signature holds (default 365)", FERRY_OPTION_WRITE},
                   {"password-env", "NAME", "The environment variable that holds the key's password",
                    FERRY_OPTION_WRITE}}},
      std::make_shared<ferry::mega::TrustSigner>());
}
