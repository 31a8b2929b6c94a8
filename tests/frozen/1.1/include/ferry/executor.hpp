// Writing an executor in C++. executor.h says what one does.
#pragma once

#include <functional>

#include "ferry/error.hpp"
#include "ferry/executor.h"

namespace ferry {

class Executor {
 public:
  struct Place {
    std::uint32_t rank;
    std::uint32_t rank_count;
  };

  virtual ~Executor() = default;
  virtual Place join() = 0;
  /// Every process's message, in the order of their ranks. Call `keep_waiting`, which throws to give up, now and then.
  virtual std::vector<std::string> exchange(std::string_view message, const std::function<void()>& keep_waiting) = 0;
};

namespace detail {

inline ferry_executor executor_table() {
  auto table = sized<ferry_executor>();
  table.join = [](void* self, std::uint32_t* rank, std::uint32_t* rank_count) {
    return guard([&] {
      const Executor::Place place = as<Executor>(self).join();
      *rank = place.rank;
      *rank_count = place.rank_count;
    });
  };
  table.exchange = [](void* self, const ferry_exchange_call* call) {
    return guard([&] {
      const auto keep_waiting = [call] { check(call->keep_waiting(call->user)); };
      for (const std::string& one : as<Executor>(self).exchange(view(call->message), keep_waiting))
        call->visit(call->user, to_c(one));
    });
  };
  return table;
}

}  // namespace detail
}  // namespace ferry
