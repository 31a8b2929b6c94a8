// Writing an executor in C++. executor.h says what one does.
#pragma once

#include "ferry/executor.h"
#include "ferry/plugin.hpp"

namespace ferry {

class Executor {
 public:
  struct Place {
    std::uint32_t rank;
    std::uint32_t rank_count;
  };

  virtual ~Executor() = default;
  virtual Place join() = 0;
  /// Every process's message, in the order of their ranks.
  virtual std::vector<std::string> exchange(std::string_view message) = 0;
};

inline void add_executor(Plugin& plugin, About about, std::shared_ptr<Executor> executor) {
  auto table = sized<ferry_executor>();
  table.join = [](void* self, std::uint32_t* rank, std::uint32_t* rank_count) {
    return guard([&] {
      const Executor::Place place = detail::as<Executor>(self).join();
      *rank = place.rank;
      *rank_count = place.rank_count;
    });
  };
  table.exchange = [](void* self, ferry_str message, void (*visit)(void*, ferry_str), void* user) {
    return guard([&] {
      for (const std::string& one : detail::as<Executor>(self).exchange(view(message))) visit(user, to_c(one));
    });
  };
  plugin.add("executor", std::move(about), table, std::move(executor));
}

}  // namespace ferry
