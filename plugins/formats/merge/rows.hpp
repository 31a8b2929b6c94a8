// An embedding or a head with its rows in the order of another vocabulary.
#pragma once

#include "ferry/tiled.hpp"

namespace ferry::merge {

/// Which rows of some matrices make each row of the result.
class RowPlan {
 public:
  struct Donor {
    std::uint32_t matrix;
    std::uint32_t row;
  };

  /// The next row is the mean of these; zeros if there are none.
  void add_row(std::span<const Donor> donors) {
    donors_.insert(donors_.end(), donors.begin(), donors.end());
    ends_.push_back(donors_.size());
  }
  std::size_t size() const { return ends_.size(); }
  std::span<const Donor> donors_of(std::size_t row) const {
    return std::span{donors_}.first(ends_[row]).subspan(row == 0 ? 0 : ends_[row - 1]);
  }

 private:
  std::vector<Donor> donors_;
  std::vector<std::size_t> ends_;
};

/// Rows beyond the plan's are the mean of all of those. `matrices` has a gap for each that the plan does not use.
std::unique_ptr<Tiled> planned_rows(RowPlan plan, std::vector<Source> matrices, std::uint64_t rows,
                                    std::uint64_t columns);

}  // namespace ferry::merge
