// The files that huggingface_hub has downloaded. It keeps each repository like this, and we only read it:
//
//   models--owner--repo/refs/main               the commit that a branch or tag had when it was last asked for
//                       blobs/ID                a file's content, named by its content id
//                       snapshots/COMMIT/PATH   a link to a blob, or the file itself where links cannot be made
//                       trees/COMMIT.json       all files of a commit, whether they were downloaded or not
#pragma once

#include "hub_listing.hpp"

namespace ferry::http {

class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const HubPlace& place);

  /// Empty if the cache has nothing of that revision.
  std::string commit_of(const std::string& revision) const;
  /// The files of a commit that were downloaded.
  HubFiles downloaded(const std::string& commit) const;
  /// All files of a commit, if their listing was kept.
  std::optional<HubFiles> listed(const std::string& commit) const;
  /// Null if it was not downloaded, or is not the file that `expected` describes. Its version is its content id.
  std::unique_ptr<StoredFile> open(const std::string& commit, const std::string& path, const HubFile& expected) const;

 private:
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::filesystem::path folder_;
};

}  // namespace ferry::http
