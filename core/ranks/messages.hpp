// The plans and results that a caller carries between ranks. docs/internals/records.md gives their format.
#pragma once

#include "context/limits.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

struct Item {
  Tensor whole;  ///< Without chunks.
  Box box;       ///< Spelled out.
};

struct LocalPlan {
  std::uint32_t rank;
  std::vector<Item> items;
  Value tree;
  Value metadata;
};

struct Write {
  std::size_t item;
  std::string file;
  std::uint64_t offset;
  std::string dtype;
  bool needs_crc32;
};

struct Assignment {
  std::string local_plan_sum;  ///< Of the text that it was made from.
  std::vector<Write> writes;
};

struct GlobalPlan {
  std::string id;
  std::string folder;  ///< Where the files are staged.
  bool syncs;
  std::vector<Assignment> assignments;  ///< By rank.

  /// A file that exists only while this save is under way.
  os::Path marker() const { return os::Path{folder}.parent_path() / ("joint-" + id); }
};

struct RankResult {
  std::string id;
  std::uint32_t rank;
  std::vector<std::uint32_t> crc32s;  ///< One for each write; 0 where none was needed.
};

std::string to_text(const LocalPlan& plan);
std::string to_text(const GlobalPlan& plan);
std::string to_text(const RankResult& result);
std::string sum_of(std::string_view local_plan);

/// Its tensors are described by `checkpoint`, whose arena keeps their strings.
LocalPlan read_local_plan(std::string_view text, const Checkpoint& checkpoint);
GlobalPlan read_global_plan(std::string_view text, const Limits& limits);
RankResult read_result(std::string_view text, const Limits& limits);

}  // namespace ferry::core
