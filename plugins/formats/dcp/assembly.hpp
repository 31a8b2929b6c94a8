// Putting the state together from one .metadata file, or from each rank's.
#pragma once

#include <unordered_set>

#include "data_files.hpp"
#include "pieces/nesting.hpp"

namespace ferry::dcp {

class Assembly {
 public:
  /// `folder` is empty, or ends in a slash.
  Assembly(Catalog& catalog, std::string folder, pieces::Repeats repeats)
      : catalog_(catalog), folder_(std::move(folder)), collector_(repeats), nesting_(catalog) {}

  /// Of a value that several files list, the first counts.
  void add(Metadata metadata, const Source& file);
  void finish();

 private:
  Value read_value(const Entry& entry, const Place& place, DataFiles& files);

  Catalog& catalog_;
  std::string folder_;
  pieces::Collector collector_;
  pieces::Nesting nesting_;
  std::unordered_set<std::string> names_;
  /// The values that have tensors inside, by name.
  std::vector<std::pair<std::string, ChildCheckpoint>> holders_;
};

}  // namespace ferry::dcp
