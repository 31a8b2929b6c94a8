// What one rank holds, and its part in a joint save.
#pragma once

#include "fill/workers.hpp"
#include "ranks/messages.hpp"

struct ferry_rank {};

namespace ferry::core {

class Rank : public ferry_rank {
 public:
  /// The data of an item, which has that size. It stays while the result is held.
  using Supply = std::function<std::shared_ptr<const void>(std::size_t item, std::uint64_t size)>;

  Rank(const std::shared_ptr<Context>& context, std::uint32_t number);

  /// `data` is null if it is to be supplied.
  void add(const ferry_tensor& described, const std::uint64_t* origin, const std::uint64_t* extent, const void* data);
  void set_tree(Value tree) { plan_.tree = std::move(tree); }
  void set_metadata(std::string_view key, Value value);

  std::string plan() const { return to_text(plan_); }
  /// Returns the result.
  std::string write(std::string_view global_plan, const Supply& supply, const Workers::Report& report) const;

 private:
  std::shared_ptr<const Checkpoint> describer_;
  LocalPlan plan_;
  std::vector<const void*> data_;  // By item.
};

}  // namespace ferry::core
