// All of the embedding API in C++. Failures are thrown as ferry::Error.
//
//   ferry::Context context;
//   context.open("model.pt").save("model.safetensors", {.dtype = "bf16"});
#pragma once

#include "ferry/blocks.hpp"
#include "ferry/compare.hpp"
#include "ferry/context.hpp"
#include "ferry/convert.hpp"
#include "ferry/edits.hpp"
#include "ferry/load.hpp"
#include "ferry/lora.hpp"
#include "ferry/merge.hpp"
#include "ferry/ranks.hpp"
#include "ferry/writer.hpp"
