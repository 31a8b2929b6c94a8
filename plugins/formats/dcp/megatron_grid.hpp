// The ranks' files of one Megatron iteration, by tensor rank, pipeline stage and expert rank.
#pragma once

#include <deque>

#include "ferry/interfaces.hpp"
#include "pieces/model_parallel.hpp"

namespace ferry::megatron {

/// The paths such as "mp_rank_01_002/model_optim_rng.pt", sorted.
std::vector<std::string_view> find_rank_files(const Input& input);

class Grid {
 public:
  /// Fails unless these are exactly the files that the saved arguments promise, all of one iteration.
  Grid(const std::vector<std::string_view>& paths, Catalog& catalog);

  std::size_t tensor_ranks() const { return tensor_ranks_; }
  std::size_t stages() const { return stages_; }
  std::size_t expert_ranks() const { return expert_ranks_; }
  std::size_t file_count() const { return files_.size(); }

  const pieces::RankFile& at(std::size_t tensor_rank, std::size_t stage, std::size_t expert_rank) const {
    return files_[(stage * expert_ranks_ + expert_rank) * tensor_ranks_ + tensor_rank];
  }
  /// The files that cut one tensor among them.
  std::vector<const pieces::RankFile*> tensor_group(std::size_t stage, std::size_t expert_rank) const;
  /// All the files of a stage, beginning with its first tensor group.
  std::vector<const pieces::RankFile*> stage(std::size_t stage) const;

  const Value& first_tree() const { return first_tree_; }
  /// One of the saved `args`, if it is a positive integer.
  std::optional<std::uint64_t> argument(std::string_view name) const;

 private:
  void read_sizes(std::size_t path_count);
  std::string path_of(std::size_t place) const;
  std::vector<const pieces::RankFile*> files_from(std::size_t first, std::size_t count) const;

  std::deque<pieces::RankFile> files_;
  Value first_tree_;
  std::size_t tensor_ranks_ = 1;
  std::size_t stages_ = 1;
  std::size_t expert_ranks_ = 1;
};

}  // namespace ferry::megatron
