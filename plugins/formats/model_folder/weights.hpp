// Opening one model's weights: an index with its shards, or a single file.
#pragma once

#include "ferry/interfaces.hpp"
#include "tensors.hpp"

namespace ferry::index {

struct Weights {
  struct File {
    std::string path;
    ChildCheckpoint checkpoint;
  };

  std::vector<File> files;
  Tensors tensors;
  Value metadata = Value::dict();
  Value tree;
};

/// `folder` is where the shards are: empty, or with a slash at its end.
Weights open_shards(const Source& source, std::string_view folder, Catalog& catalog);
/// The same text for the paths of all the numbered shards of one set. Any other path stays as it is.
std::string shard_set_of(std::string_view path);
/// By the path of an index or a file within the input folder. A numbered shard stands for all of its set.
Weights open_weights(const std::string& path, Catalog& catalog);

}  // namespace ferry::index
