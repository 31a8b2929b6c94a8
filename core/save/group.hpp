// The processes of an executor plugin, which succeed or fail together.
#pragma once

#include "ferry/executor.h"
#include "fill/workers.hpp"

namespace ferry::core {

class Group {
 public:
  Group(const Context& context, std::string_view executor_name, Workers& workers);

  Share share() const { return share_; }
  bool leads() const { return share_.rank == 0; }

  /// Every process runs its `step`, and gets all their results by rank. If one throws, all do.
  std::vector<std::string> together(const std::function<std::string()>& step);

 private:
  Bound<ferry_executor> executor_;
  Workers& workers_;
  Share share_;
};

}  // namespace ferry::core
