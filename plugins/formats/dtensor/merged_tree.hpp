// One tree from the nesting and plain values of all the ranks.
#pragma once

#include "pieces/replicas.hpp"

namespace ferry::dtensor {

class MergedTree {
 public:
  /// Keys that only some ranks have are all kept. The values of the rank that the user chose win over any others.
  void add(Value tree, const Source& file, bool is_chosen);

  /// Where the ranks' values differ, the result has a tensor of that dotted name, which is added to `differences`.
  Value take(pieces::Differences& differences);

 private:
  /// Calls `on_clash(kept, name)` where the two have different things that cannot both be kept.
  template <class OnClash>
  static void merge(Value& kept, Value other, const std::string& name, const OnClash& on_clash);

  Value chosen_;
  Value others_;
  Source first_file_;
  /// The file that first disagreed on each name.
  std::map<std::string, Source> clashes_;
};

}  // namespace ferry::dtensor
