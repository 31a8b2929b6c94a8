// Where a symbolic link in a model's folder may lead.
#pragma once

#include "ferry/error.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// A downloaded folder can link to any file that the user may read. A link is trusted only if it ends at a file or
/// folder inside the model's folder that is not hidden, or at a blob of a Hugging Face cache. Any other link is stray.
class LinkCheck {
 public:
  explicit LinkCheck(const os::Path& model_folder);

  /// The error for the first stray link on the way to `name`, which is relative to the model's folder.
  std::optional<Error> find_stray(const os::Path& name) const;

 private:
  bool is_cache_blob(const os::Path& target) const;

  os::Path folder_;  // With no links in it.
};

}  // namespace ferry::core
