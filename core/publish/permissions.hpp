// Who may read each new file: nobody who cannot read what it is made from, or what it replaces.
#pragma once

#include <map>

#include "model/checkpoint.hpp"
#include "os/access.hpp"
#include "publish/destination.hpp"

namespace ferry::core {

/// A companion follows the source's file of its name and the file that it replaces. Every other output follows all
/// the other files that were read, and all the old weights. Streams, URLs and memory have no permissions to follow.
class Permissions {
 public:
  Permissions(const DiskOptions& options, const Checkpoint& source, const std::vector<std::string>& names,
              const std::set<std::string>& files_with_tensors, const std::vector<std::string>& old_files);

  /// Narrows the permissions that the umask gave to the staged file for `name`.
  void apply(const std::string& name, const os::Path& staged) const;

 private:
  struct Limit {
    os::Readers readers;
    os::Path replaced_file;  ///< One that not everyone can read, if there is one. Its group is handed on.
  };

  std::map<std::string, Limit> companions_;
  Limit others_;
};

}  // namespace ferry::core
