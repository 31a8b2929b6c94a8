// The embedding API: saving from several ranks.
#include "api/context_handle.hpp"
#include "api/handles.hpp"
#include "api/requests.hpp"
#include "api/task.hpp"
#include "ferry/ranks.h"
#include "ranks/joint.hpp"
#include "ranks/rank.hpp"
#include "read/locations.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

ferry_rank_write_options options_of(const ferry_rank_write_options* options) {
  return options == nullptr ? ferry_rank_write_options{} : read_sized(options, "options");
}

Rank::Supply supply_of(const ferry_rank_write_options& options) {
  return [options](std::size_t item, std::uint64_t size) -> std::shared_ptr<const void> {
    if (options.supply == nullptr)
      throw Error(Errc::invalid_argument, "it was added without data, and nothing supplies it");
    ferry_buffer data{sizeof data, nullptr, size, nullptr, nullptr};
    check(options.supply(options.user, item, &data));
    const std::shared_ptr<void> owner = owning(data.owner, data.release);
    if (data.data == nullptr || data.size != size)
      throw Error(Errc::invalid_argument,
                  concat("its box has ", size, " bytes, but ", data.data == nullptr ? 0 : data.size, " were supplied"));
    return {owner, data.data};
  };
}

}  // namespace

ferry_error* ferry_rank_create(ferry_context* context, uint32_t number, ferry_rank** rank) {
  return guard([&] {
    ferry_rank*& out = required(rank, "rank");
    out = new Rank{required(context, "the context").shared, number};
  });
}

void ferry_rank_release(ferry_rank* rank) { delete static_cast<Rank*>(rank); }

ferry_error* ferry_rank_add(ferry_rank* rank, const ferry_tensor* tensor, const uint64_t* origin,
                            const uint64_t* extent, const void* data) {
  return guard([&] { behind<Rank>(rank).add(read_sized(tensor, "tensor"), origin, extent, data); });
}

ferry_error* ferry_rank_set_tree(ferry_rank* rank, const ferry_value* tree) {
  return guard([&] { behind<Rank>(rank).set_tree(from_c(required(tree, "tree"))); });
}

ferry_error* ferry_rank_set_metadata(ferry_rank* rank, ferry_str key, const ferry_value* value) {
  return guard([&] { behind<Rank>(rank).set_metadata(view(key), from_c(required(value, "value"))); });
}

ferry_error* ferry_rank_plan(const ferry_rank* rank, ferry_buffer* local_plan) {
  return guard([&] {
    shared_size(local_plan, sizeof(ferry_buffer), "local_plan");
    write_sized(local_plan, make_buffer(behind<const Rank>(rank).plan()), "local_plan");
  });
}

ferry_error* ferry_rank_write(const ferry_rank* rank, ferry_str global_plan, const ferry_rank_write_options* options,
                              ferry_buffer* result) {
  return guard([&] {
    const ferry_rank_write_options given = options_of(options);
    shared_size(result, sizeof(ferry_buffer), "result");
    write_sized(result,
                make_buffer(behind<const Rank>(rank).write(view(global_plan), supply_of(given),
                                                           report_to(given.on_progress, given.user))),
                "result");
  });
}

ferry_error* ferry_rank_start_write(const ferry_rank* rank, ferry_str global_plan,
                                    const ferry_rank_write_options* options, ferry_buffer* result, ferry_task** task) {
  return guard([&] {
    ferry_task*& out = required(task, "task");
    const ferry_rank_write_options given = options_of(options);
    shared_size(result, sizeof(ferry_buffer), "result");
    const auto work = [held = behind<const Rank>(rank), plan = std::string{view(global_plan)}, given,
                       result](const Workers::Report& report) {
      write_sized(result, make_buffer(held.write(plan, supply_of(given), report)), "result");
      return sized<ferry_save_result>();
    };
    out = new ferry_task{work, report_to(given.on_progress, given.user)};
  });
}

ferry_error* ferry_joint_begin(ferry_context* context, const ferry_str* local_plans, size_t count,
                               const ferry_save_options* options, const ferry_save_options* consolidated,
                               ferry_joint** joint) {
  return guard([&] {
    ferry_joint*& out = required(joint, "joint");
    out = new Joint{required(context, "the context").shared, items_of(local_plans, count, "the plans"),
                    request_of(options),
                    consolidated == nullptr ? std::nullopt : std::optional{request_of(consolidated)}};
  });
}

ferry_str ferry_joint_plan(const ferry_joint* joint) {
  return joint == nullptr ? ferry_str{} : to_c(static_cast<const Joint*>(joint)->plan());
}

ferry_error* ferry_joint_finish(ferry_joint* joint, const ferry_str* results, size_t count, ferry_save_result* result) {
  return guard([&] {
    if (result != nullptr) shared_size(result, sizeof(ferry_save_result), "result");
    const ferry_save_result saved = behind<Joint>(joint).finish(items_of(results, count, "the results"));
    if (result != nullptr) write_sized(result, saved, "result");
  });
}

void ferry_joint_release(ferry_joint* joint) { delete static_cast<Joint*>(joint); }
