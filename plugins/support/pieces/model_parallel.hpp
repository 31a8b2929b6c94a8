// Joining the tensors of tensor-parallel ranks, each of which saved its own pieces with torch.save.
#pragma once

#include <span>

#include "pieces/replicas.hpp"

namespace ferry::pieces {

/// One rank's torch file, opened without the refusal that it gets by itself.
struct RankFile {
  RankFile(std::string file_path, Catalog& catalog);

  /// The shape of one of its tensors, or nothing.
  ShapeView shape_of(std::string_view name) const;

  std::string path;
  Source source;
  ChildCheckpoint state;
};

/// How the ranks share a tensor.
enum class Sharing {
  copies,
  rows,
  columns,
  gated_rows,  ///< Each rank has its rows of the gate, and then its rows of the other half.
  unknown,
};

/// Fails unless the two have the same tensors among those whose names `counts` accepts.
void require_same_names(const RankFile& one, const RankFile& other, bool (*counts)(std::string_view));

class Joiner {
 public:
  /// `chosen` is the place, among the ranks of a tensor, of the one whose copies the user asked for.
  Joiner(Catalog& catalog, std::optional<std::size_t> chosen) : catalog_(catalog), chosen_(chosen) {}

  /// Adds the tensor that every one of `ranks` has under `stored_name`. Only copies are read, to compare them.
  void add(std::string_view name, std::string_view stored_name, std::span<const RankFile* const> ranks,
           Sharing sharing);
  /// Refuses the reading of copies that differ, and of tensors whose sharing is unknown.
  void finish();

 private:
  Catalog& catalog_;
  std::optional<std::size_t> chosen_;
  Differences differences_;
  std::vector<std::string> unknown_;
};

}  // namespace ferry::pieces
