// Converting in C++. convert.h has the rules.
//
//   ferry::convert(context, "run/step-900", "model/", {.opening = {.root = "model"}, .edits = {.dtype = "bf16"}});
#pragma once

#include "ferry/convert.h"
#include "ferry/edits.hpp"

namespace ferry {

struct ConvertOptions {
  OpenOptions opening = {};
  Edits edits = {};
  SaveOptions saving = {};
};

inline ferry_save_result convert(const Context& context, const std::string& source, const std::string& destination,
                                 const ConvertOptions& options = {}) {
  detail::COpenOptions opening{options.opening};
  opening.described.path = source.c_str();
  const detail::CEdits edits{options.edits};
  detail::CSaveOptions saving{options.saving};
  saving.described.path = destination.c_str();
  auto result = sized<ferry_save_result>();
  check(ferry_convert(context.handle(), &opening.described, &edits.described, &saving.described, &result));
  saving.deliver_report();
  return result;
}

}  // namespace ferry
