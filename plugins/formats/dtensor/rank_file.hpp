// One rank's file, with what its pickle says of where each piece belongs.
#pragma once

#include "placement.hpp"
#include "torch/stored_tensor.hpp"

namespace ferry::dtensor {

/// What all the ranks must say alike of a tensor.
struct Distribution {
  enum class Kind { plain, dtensor, sharded_tensor };

  Kind kind;
  Dtype dtype;
  Shape whole;
  std::vector<Placement> placements = {};

  friend bool operator==(const Distribution&, const Distribution&) = default;
};

struct Local {
  /// Replicas have the same. Of a DTensor, the coordinate in the mesh, with 0 on the axes that replicate. Of a
  /// ShardedTensor, the origin.
  Shape position;
  torch::StoredTensor tensor;
  std::uint32_t storage_crc = 0;  ///< 0 if the file records none.
};

struct RankTensor {
  std::string name;
  Distribution distribution;
  std::vector<Local> locals;
};

struct RankFile {
  RankFile(const Source& file, Catalog& catalog);

  Source source;
  Value tree;
  std::vector<RankTensor> tensors;
  /// At least so many ranks took part.
  std::uint64_t rank_count = 1;
};

}  // namespace ferry::dtensor
