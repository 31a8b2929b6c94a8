#include "publish/permissions.hpp"

#include <algorithm>
#include <unordered_set>

#include "io/plain_sources.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

using InputFile = const FilePool::Member*;

std::set<InputFile> files_behind_tensors(const Checkpoint& checkpoint) {
  std::set<InputFile> files;
  std::unordered_set<const Source*> visited;
  std::vector<const Source*> waiting;
  for (const Tensor& tensor : checkpoint.tensors()) {
    for (const Chunk& chunk : tensor.chunks) waiting.push_back(chunk.source);
    while (!waiting.empty()) {
      const Source* source = resolve(*waiting.back(), 0).source;
      waiting.pop_back();
      if (!visited.insert(source).second) continue;
      if (const auto* on_disk = dynamic_cast<const FileSource*>(source)) files.insert(&on_disk->file());
      for (const Source* input : source->inputs()) waiting.push_back(input);
    }
  }
  return files;
}

/// A folder that was named as a source keeps people from its files, and so do its subfolders. The folders above it do
/// not count, as they do not for `cp -r`: home folders and caches are private without any thought of what is in them.
os::Readers readers_of_input(const os::Path& file, const std::vector<os::Path>& named_folders) {
  os::Readers readers = os::readers_of(file);
  for (os::Path folder : named_folders) {
    const os::Path inside = file.lexically_relative(folder);
    if (inside.empty() || *inside.begin() == "..") continue;
    for (const os::Path& entry : inside) {
      readers.intersect(os::readers_of(folder));
      folder /= entry;
    }
  }
  return readers;
}

/// The names that a file may have within its model's folder: "c", "b/c" and "a/b/c" for "/a/b/c".
std::vector<std::string> relative_names_of(const os::Path& file) {
  const std::string& path = file.native();
  std::vector<std::string> names;
  for (std::size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1))
    names.push_back(path.substr(slash + 1));
  return names;
}

}  // namespace

Permissions::Permissions(const DiskOptions& options, const Checkpoint& source, const std::vector<std::string>& names,
                         const std::set<std::string>& files_with_tensors, const std::vector<std::string>& old_files) {
  const bool is_folder = options.file_name.empty();
  const std::set<std::string> is_new{names.begin(), names.end()};
  const std::vector<os::Path> named_folders = source.arena().named_folders();
  // Nearly always, every input is public and the tensors need not be looked at.
  std::optional<std::set<InputFile>> weights;
  for (const InputFile file : source.arena().files()) {
    const os::Readers readers = readers_of_input(file->path(), named_folders);
    if (!readers.is_everyone && !weights) weights = files_behind_tensors(source);
    bool is_companion = false;
    for (const std::string& name : is_folder ? relative_names_of(file->path()) : std::vector<std::string>{}) {
      if (files_with_tensors.contains(name)) continue;
      if (is_new.contains(name)) companions_[name].readers.intersect(readers);
      // One that the destination has already, with the same bytes, is read but not written.
      is_companion |= is_new.contains(name) || (!readers.is_everyone && os::name_exists(options.folder / name));
    }
    if (!is_companion || (weights && weights->contains(file))) others_.readers.intersect(readers);
  }
  for (const std::string& name : old_files) {
    const os::Readers readers = os::readers_of(options.folder / name);
    if (readers.is_everyone) continue;
    const auto companion = companions_.find(name);
    Limit& limit = companion == companions_.end() ? others_ : companion->second;
    limit.readers.intersect(readers);
    limit.replaced_file = options.folder / name;
  }
}

void Permissions::apply(const std::string& name, const os::Path& staged) const {
  const auto companion = companions_.find(name);
  const Limit& limit = companion == companions_.end() ? others_ : companion->second;
  // A team that shared the old file by its group would otherwise lose the new one.
  if (!limit.replaced_file.empty()) os::copy_group(limit.replaced_file, staged);
  os::limit_readers(staged, limit.readers);
}

}  // namespace ferry::core
