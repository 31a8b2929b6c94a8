// Where the files beside a checkpoint are found.
#pragma once

#include <memory>

#include "io/source.hpp"
#include "os/file.hpp"

namespace ferry::core {

/// Thread-safe. Names are relative, with '/' between their parts.
class Folder {
 public:
  virtual ~Folder() = default;
  /// Its own name, without those above it.
  virtual const std::string& name() const = 0;
  /// Sorted, down to `depth` levels of subfolders. Hidden subfolders are not entered.
  virtual std::vector<std::string> files(unsigned depth) const = 0;
  /// Null if there is no such file. The name must stay inside.
  virtual const Source* open(Arena& arena, std::string_view file_name) const = 0;
  /// Fails if a stray link (see links.hpp) is on the way to this file, whose bytes must then go into no output.
  virtual void require_no_stray_link(std::string_view /*file_name*/) const {}
};

enum class Links {
  checked,  ///< A stray link to a folder is listed one level deep, which is enough to find weights or to refuse it.
  trusted
};

std::shared_ptr<const Folder> local_folder(const os::Path& path, Links links = Links::checked);

/// Whether a name from a file stays inside the folder that it is looked up in. Judged by its text alone.
bool stays_inside(std::string_view name);

}  // namespace ferry::core
