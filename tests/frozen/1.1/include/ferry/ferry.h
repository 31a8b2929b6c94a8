/* All of the embedding API. Link with libferry. The rules at the top of base.h apply. */
#ifndef FERRY_FERRY_H
#define FERRY_FERRY_H

#include "ferry/blocks.h"
#include "ferry/checkpoint.h"
#include "ferry/compare.h"
#include "ferry/context.h"
#include "ferry/convert.h"
#include "ferry/edits.h"
#include "ferry/load.h"
#include "ferry/lora.h"
#include "ferry/merge_method.h"
#include "ferry/ranks.h"
#include "ferry/save.h"
#include "ferry/verify.h"
#include "ferry/writer.h"

#endif
