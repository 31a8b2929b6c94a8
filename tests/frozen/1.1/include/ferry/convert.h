/* Opening, editing and saving in one call. */
#ifndef FERRY_CONVERT_H
#define FERRY_CONVERT_H

#include "ferry/edits.h"
#include "ferry/save.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ferry_open, ferry_edit and ferry_save, under their rules: progress and the report come through `destination`, and on
 * failure the destination is as it was. Safe from many threads; nothing that it is given is used after it returns.
 * Edits without a dtype or settings of their own take those of `destination`. `edits` and `result` may be NULL. */
FERRY_EXPORT ferry_error* ferry_convert(ferry_context* context, const ferry_open_options* source,
                                        const ferry_edits* edits, const ferry_save_options* destination,
                                        ferry_save_result* result);

#ifdef __cplusplus
}
#endif
#endif
