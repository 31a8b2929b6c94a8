// Opening and scanning, from start to end.
#pragma once

#include "load/input.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

struct OpenRequest {
  Origin origin;
  std::string format = {};
  std::string root = {};
  bool verifies = true;
  Settings settings = {};
  std::string companions = {};
  std::function<void(std::string_view)> on_flaw = {};
  bool are_companions_named = true;  ///< False if they only lie beside a file that was named.
  Session* outer = nullptr;          ///< If the settings are those of the checkpoint that this one is opened for.
};

std::unique_ptr<Checkpoint> open_checkpoint(const std::shared_ptr<Context>& context, const OpenRequest& request);

/// Whether its folder lies in an archive.
bool is_packed_folder(const Checkpoint& checkpoint);

/// One file, by itself. It must not outlive `checkpoint`. Null if there is no such companion. Gives no notices.
std::unique_ptr<Checkpoint> open_companion_checkpoint(const Checkpoint& checkpoint, std::string_view name);

/// The files that the checkpoint at a path is made of; only its shards if it does not open. Gives no notices.
std::vector<os::Path> files_of_checkpoint(const std::shared_ptr<Context>& context, const os::Path& path);

/// Makes the folder that the user named for companions the arena's.
void take_named_companions(const std::string& path, Arena& arena, Session& session);

}  // namespace ferry::core
