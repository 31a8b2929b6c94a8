// The part of the host table with which plugins compute tensors and transforms describe their results.
#pragma once

#include "ferry/host.h"

namespace ferry::core {

ferry_error* host_source_compute(ferry_catalog* catalog, const ferry_computed* computed, const ferry_source** source);
ferry_error* host_cast_floats(ferry_str from, ferry_str to, const void* in, std::size_t count, void* out);
ferry_error* host_poll();
ferry_error* host_get_budget(ferry_session* session, ferry_budget* budget);
ferry_error* host_get_float_source(const ferry_checkpoint* checkpoint, std::size_t index, ferry_dtype* type,
                                   const ferry_source** source);
ferry_error* host_source_gather(ferry_catalog* catalog, const ferry_tensor* tensor, const ferry_chunk* const* chunks,
                                std::size_t chunk_count, ferry_str type, const ferry_source** source);
ferry_error* host_source_tiled(ferry_catalog* catalog, const ferry_tiled* tiled, const ferry_source** source);
ferry_error* host_open_named(ferry_catalog* catalog, ferry_str path, const ferry_source** source);
ferry_error* host_round_tensor(ferry_catalog* catalog, std::size_t tensor, ferry_str type);
ferry_error* host_fix_dtype(ferry_catalog* catalog, std::size_t tensor);
ferry_error* host_derive(ferry_catalog* catalog, std::size_t tensor, std::size_t input_tensor, std::uint32_t actions);
ferry_str host_output_format(ferry_session* session);
int host_is_reporting(ferry_session* session);
ferry_error* host_report_error(ferry_catalog* catalog, std::size_t tensor, const ferry_source* error);

constexpr void add_computing_functions(ferry_host& host) {
  host.source_compute = host_source_compute;
  host.cast_floats = host_cast_floats;
  host.poll = host_poll;
  host.get_budget = host_get_budget;
  host.get_float_source = host_get_float_source;
  host.source_gather = host_source_gather;
  host.source_tiled = host_source_tiled;
  host.open_named = host_open_named;
  host.round_tensor = host_round_tensor;
  host.fix_dtype = host_fix_dtype;
  host.derive = host_derive;
  host.output_format = host_output_format;
  host.is_reporting = host_is_reporting;
  host.report_error = host_report_error;
}

}  // namespace ferry::core
