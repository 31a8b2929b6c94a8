// Ranks' files that are missing or damaged.
#pragma once

#include <functional>

#include "ferry/catalog.hpp"

namespace ferry::pieces {

/// Lets a loader go on without them, so that its error can also name the tensor and the region that they leave open.
class LostFiles {
 public:
  /// False if `open` fails for a missing or damaged file, which its error must name.
  bool attempt(const std::function<void()>& open);
  /// Opens the file and has `read` parse it.
  bool attempt(std::string_view name, Catalog& catalog, const std::function<void(const Source&)>& read);
  /// Fails at once if very many are lost, since their number may come from a file.
  void add(const Error& cause);

  /// Fails if any is lost. The catalog must have the pieces of all the others.
  void report(Catalog& catalog) const;

 private:
  std::optional<Error> first_;
  std::uint64_t count_ = 0;
};

}  // namespace ferry::pieces
