// The embedding API: opening, editing and saving in one call.
#include "api/context_handle.hpp"
#include "api/edit_api.hpp"
#include "api/requests.hpp"
#include "ferry/convert.h"
#include "kernels/cast.hpp"

using namespace ferry;
using namespace ferry::core;

ferry_error* ferry_convert(ferry_context* context, const ferry_open_options* source, const ferry_edits* edits,
                           const ferry_save_options* destination, ferry_save_result* result) {
  return guard([&] {
    const OpenRequest opening = request_of(source);
    EditRequest editing = edits == nullptr ? EditRequest{} : request_of(edits);
    SaveRequest saving = request_of(destination);
    if (result != nullptr) shared_size(result, sizeof(ferry_save_result), "result");
    // A second cast in the save would narrow what the edits keep.
    if (const std::string dtype = std::exchange(saving.dtype, {}); !dtype.empty()) {
      if (editing.casting.dtype.value_or(castable_dtype_named(dtype)) != castable_dtype_named(dtype))
        throw Error(Errc::invalid_argument, "the edits and the destination ask for different dtypes");
      editing.casting.dtype = castable_dtype_named(dtype);
    }
    if (editing.settings.empty()) editing.settings = saving.settings;

    const auto edited = edit(*open_checkpoint(required(context, "the context").shared, opening), editing);
    const ferry_save_result saved = save(*edited, saving);
    if (result != nullptr) write_sized(result, saved, "result");
  });
}
