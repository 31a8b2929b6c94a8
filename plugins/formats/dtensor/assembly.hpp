// Joining what the ranks hold.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "rank_file.hpp"

namespace ferry::dtensor {

class Assembly {
 public:
  explicit Assembly(Catalog& catalog) : catalog_(catalog) {}

  /// Fails if it disagrees with the files before it.
  void add(RankFile file);
  /// Gives the catalog the tensors, and the tree of the first file. The core checks holes and overlaps.
  void finish();

 private:
  struct Tensor {
    std::string name;
    Distribution distribution;
    Source first_file;
    Source last_file = {};
    std::map<Shape, Local> by_position = {};
    std::optional<Source> differing_file = {};  ///< Of a plain tensor.
  };

  void add(Tensor& tensor, RankTensor& held, const Source& file);
  void report_differing_plain_tensors() const;
  void add_to_catalog(const Tensor& tensor);
  void add_dtensor_chunks(const Tensor& tensor, std::size_t index);

  Catalog& catalog_;
  std::optional<Value> tree_;
  std::deque<Tensor> tensors_;
  std::unordered_map<std::string_view, Tensor*> by_name_;
  std::uint64_t box_count_ = 0;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace ferry::dtensor
