#include "load/linked_files.hpp"

#include <unordered_set>

#include "io/links.hpp"
#include "io/plain_sources.hpp"
#include "load/input.hpp"

namespace ferry::core {
namespace {

std::set<const FilePool::Member*> files_with_tensors(const Checkpoint& checkpoint) {
  std::vector<const Source*> waiting;
  for (const Tensor& tensor : checkpoint.tensors()) {
    for (const Chunk& chunk : tensor.chunks) waiting.push_back(chunk.source);
  }
  std::set<const FilePool::Member*> files;
  std::unordered_set<const Source*> visited;
  while (!waiting.empty()) {
    const Source* source = waiting.back();
    waiting.pop_back();
    if (!visited.insert(source).second) continue;
    if (const auto* file = dynamic_cast<const FileSource*>(source)) files.insert(&file->file());
    for (const Source* input : source->inputs()) waiting.push_back(input);
  }
  return files;
}

bool holds_raw_bytes(const Value& node) {
  return node.is(Value::Kind::bytes) || std::any_of(node.items.begin(), node.items.end(), holds_raw_bytes);
}

/// The file is shown to the formats without a name, since whoever made the link chose that.
bool has_content_of_checkpoint(const FilePool::Member& file, const Checkpoint& checkpoint, Session& session) {
  Arena arena{checkpoint.arena().shared_context()};
  return !Input{arena.open_file(file.path()), "", nullptr}.probe(session).empty();
}

}  // namespace

void require_links_to_weights(const Checkpoint& checkpoint, const os::Path& path, Session& session) {
  const std::vector<const FilePool::Member*> files = checkpoint.arena().files();
  if (files.empty()) return;
  const os::Path named = std::filesystem::absolute(path);
  const os::Path folder = std::filesystem::is_directory(named) ? named / "." : named.parent_path();
  const LinkCheck links{folder};
  std::vector<std::pair<const FilePool::Member*, Error>> strays;
  for (const FilePool::Member* file : files) {
    if (file->path() == named) continue;
    if (auto error = links.find_stray(file->path().lexically_relative(folder))) strays.emplace_back(file, *error);
  }
  if (strays.empty()) return;

  const std::set<const FilePool::Member*> with_tensors = files_with_tensors(checkpoint);
  // An index or a config gives no tensors and is harmless. A plain value cannot be traced to its file, so it is suspect
  // if it is raw bytes, or if values are all that there is, as in a pickle of credentials.
  const bool has_suspect_values = checkpoint.tensors().empty() || holds_raw_bytes(checkpoint.tree());
  for (const auto& [file, error] : strays) {
    const bool is_harmless =
        with_tensors.contains(file) ? has_content_of_checkpoint(*file, checkpoint, session) : !has_suspect_values;
    if (!is_harmless) throw Error{error};
  }
}

}  // namespace ferry::core
