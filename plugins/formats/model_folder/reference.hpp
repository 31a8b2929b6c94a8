// The names and shapes of the weights that a config came with: the source folder's, or those of --companions.
#pragma once

#include <unordered_map>

#include "folders.hpp"
#include "models.hpp"
#include "models/fit.hpp"

namespace ferry::index {

/// Reads only headers and indexes. Weights that cannot be read, as in a clone without Git LFS, count as none.
class ReferenceWeights {
 public:
  ReferenceWeights(const Model& model, const Folders& folders);
  ReferenceWeights(const ReferenceWeights&) = delete;
  ReferenceWeights& operator=(const ReferenceWeights&) = delete;
  ~ReferenceWeights() = default;

  /// Valid while this lives.
  std::vector<models::StoredTensor> tensors() const;

 private:
  struct Described {
    std::optional<Shape> shape;
    bool is_float = true;
  };

  void read_index(const std::string& path, const Folders& folders);
  void read_file(const std::string& path, const Folders& folders);

  std::string root_;
  std::unordered_map<std::string, Described> tensors_;
};

}  // namespace ferry::index
