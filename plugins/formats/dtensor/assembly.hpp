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
  /// chose must come first.
  void add(RankFile file, bool is_chosen = false);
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
    std::optional<Shape> chosen_copy = {};  ///< Of a DTensor, the copy that the chosen rank has a part of.
  };

  void add(Tensor& tensor, RankTensor& held, const Source& file, bool is_chosen);
  void add_replica(Tensor& tensor, Held replica);
  void add_to_catalog(const Tensor& tensor);
  void add_dtensor_chunks(const Tensor& tensor, std::size_t index);

  Catalog& catalog_;
  MergedTree tree_;
  std::deque<Tensor> tensors_;
  std::unordered_map<std::string_view, Tensor*> by_name_;
  std::uint64_t box_count_ = 0;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace ferry::dtensor
