// Joining what the ranks hold.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "merged_tree.hpp"
#include "rank_file.hpp"

namespace ferry::dtensor {

class Assembly {
 public:
  explicit Assembly(Catalog& catalog) : catalog_(catalog) {}

  /// Fails if it disagrees with the files before it on how a tensor is divided. The file of the rank that the user
  /// chose must come first, and the others follow in the order of their ranks.
  void add(RankFile file, std::uint64_t rank = 0, bool is_chosen = false);
  /// Gives the catalog the tensors and the tree. The core checks holes and overlaps.
  void finish();

 private:
  /// The replica that counts for one position.
  struct Held {
    Local local;
    Source file;
    bool is_chosen;
    std::optional<Source> differing_file = {};
  };

  struct Tensor {
    std::string name;
    Distribution distribution;
    Source first_file;
    Source last_file = {};
    std::map<Shape, Held> by_position = {};
    // Of a DTensor that the chosen rank has a part of:
    std::optional<Shape> chosen_position = {};
    std::size_t chosen_copy = 0;                     ///< How many lower ranks hold that part too.
    std::map<Shape, std::vector<Held>> copies = {};  ///< Of the other parts, by rank.
  };

  void add(Tensor& tensor, RankTensor& held, const Source& file, std::uint64_t rank);
  void add_replica(Tensor& tensor, Held replica);
  void add_to_catalog(const Tensor& tensor);
  void add_dtensor_chunks(const Tensor& tensor, std::size_t index);

  Catalog& catalog_;
  MergedTree tree_;
  std::deque<Tensor> tensors_;
  std::unordered_map<std::string_view, Tensor*> by_name_;
  std::optional<std::uint64_t> chosen_rank_;
  std::uint64_t box_count_ = 0;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace ferry::dtensor
