// Signing a checkpoint's files, and checking their signatures, through the signer plugins.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

struct FileSignature {
  std::string file;
  std::uint32_t status;  ///< FERRY_SIGNATURE_*
  std::string account;
};

/// One for each file. `roots` is PEM text, and may be empty.
std::vector<FileSignature> check_signatures(const Checkpoint& checkpoint, std::string_view roots);

/// Returns the number of files signed.
std::size_t sign(const Checkpoint& checkpoint, std::string_view private_key, std::string_view certificates,
                 const Settings& settings);

}  // namespace ferry::core
