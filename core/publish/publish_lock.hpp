// Keeping conversions whose destinations overlap from putting their files in place at the same moment.
#pragma once

#include <deque>

#include "os/folder_mark.hpp"
#include "publish/publish.hpp"

namespace ferry::core {

/// Held only while files are put in place. It excludes conversions to the same folder, to a folder around it, and, if
/// the folder itself is the destination, to anything in it. Those to `a/1/` and `a/2/` do not wait for each other.
class PublishLock {
 public:
  /// Waits for the others, and can be cancelled meanwhile.
  explicit PublishLock(const Passage& passage);

 private:
  enum class Claim { whole, part };

  bool try_claims(const Passage& passage);
  bool try_claim(const os::Path& folder, const std::string& entry, Claim claim);

  std::deque<os::FolderMark> marks_;
};

}  // namespace ferry::core
