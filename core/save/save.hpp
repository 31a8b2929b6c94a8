// Saving, from start to end.
#pragma once

#include "context/session.hpp"
#include "ferry/ferry.h"
#include "model/checkpoint.hpp"
#include "read/workers.hpp"

namespace ferry::core {

struct SaveRequest {
  // One of these three is set.
  std::string path = {};
  std::function<void(ConstBytes)> write = {};
  std::function<void(std::vector<std::byte>)> receive = {};

  std::string format = {};
  std::string dtype = {};
  std::uint64_t max_shard_bytes = 0;
  bool force = false;
  bool sync = false;
  Settings settings = {};
  Workers::Report on_progress = {};
};

ferry_save_result save(const Checkpoint& source, const SaveRequest& request);

}  // namespace ferry::core
