// The part of the host table with which a loader makes a checkpoint of others: a merge, or an archive.
#pragma once

#include "ferry/host.h"

namespace ferry::core {

ferry_error* host_explain(ferry_catalog* catalog, std::size_t tensor, ferry_str made_from);
ferry_error* host_open_model(ferry_catalog* catalog, const ferry_model_request* request,
                             const ferry_checkpoint** model);
ferry_error* host_take_companions(ferry_catalog* catalog, const ferry_checkpoint* model,
                                  const ferry_checkpoint** named);
ferry_error* host_find_merge_method(ferry_session* session, ferry_str name, ferry_merge_method* method, void** self);
ferry_error* host_mount_files(ferry_catalog* catalog, const ferry_member* members, std::size_t count);
ferry_error* host_load_instead(ferry_catalog* catalog, ferry_str name, const char* format);

constexpr void add_composing_functions(ferry_host& host) {
  host.explain = host_explain;
  host.open_model = host_open_model;
  host.take_companions = host_take_companions;
  host.find_merge_method = host_find_merge_method;
  host.mount_files = host_mount_files;
  host.load_instead = host_load_instead;
}

}  // namespace ferry::core
