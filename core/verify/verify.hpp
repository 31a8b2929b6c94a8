// Reading all of a checkpoint to find everything that is wrong with it.
#pragma once

#include "edit/request.hpp"
#include "ferry/verify.h"
#include "load/open.hpp"
#include "verify/signatures.hpp"

namespace ferry::core {

struct VerifyRequest {
  bool finite;
  std::string_view trust;
  std::function<void(const Error&)> on_finding;
  std::function<void(const FileSignature&)> on_signature;
  Naming selection = {};
};

ferry_verify_result verify(const std::shared_ptr<Context>& context, OpenRequest opening, const VerifyRequest& request);

}  // namespace ferry::core
