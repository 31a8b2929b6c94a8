#include "publish/publish_lock.hpp"

#include <chrono>
#include <random>
#include <thread>

#include "io/waiting.hpp"
#include "kernels/crc32.hpp"

namespace ferry::core {

PublishLock::PublishLock(const Passage& passage) {
  constexpr unsigned longest_pause_ms = 20;
  while (!try_claims(passage)) {
    marks_.clear();
    WhileWaiting::poll();
    // Two that see each other both step back, so they must not return at the same time.
    std::this_thread::sleep_for(std::chrono::milliseconds{1 + std::random_device{}() % longest_pause_ms});
  }
}

// A claim on a folder is a mark on its parent, since the folder itself may not exist yet, or may be exchanged.
bool PublishLock::try_claims(const Passage& passage) {
  os::Path above = passage.folder.root_path();
  for (const os::Path& entry : passage.folder.relative_path()) {
    const bool is_destination = passage.owns_folder && above / entry == passage.folder;
    if (!try_claim(above, entry, is_destination ? Claim::whole : Claim::part)) return false;
    above /= entry;
  }
  // The empty name stands for the files that are directly in the folder.
  return try_claim(passage.folder, "", Claim::whole);
}

// Each sets its mark before it looks for those of others, so of two that clash at least one sees the other.
bool PublishLock::try_claim(const os::Path& folder, const std::string& entry, Claim claim) {
  const std::uint64_t whole = 2 * std::uint64_t{crc32_of(std::as_bytes(std::span{entry}))};
  const std::uint64_t part = whole + 1;
  const os::FolderMark& mark = marks_.emplace_back(folder, claim == Claim::whole ? whole : part);
  return !mark.sees(whole) && (claim == Claim::part || !mark.sees(part));
}

}  // namespace ferry::core
