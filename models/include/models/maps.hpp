// The text of the maps in maps/, which is compiled in.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace ferry::models {

/// maps/LAYOUT/NAME.yaml
struct MapFile {
  std::string_view layout;
  std::string_view name;
  std::string_view text;
};

/// The folder of the rules that maps include. It is no layout.
inline constexpr std::string_view shared_maps = "shared";

std::span<const MapFile> built_in_maps();

inline std::vector<MapFile> built_in_maps(std::string_view layout) {
  std::vector<MapFile> files;
  for (const MapFile& file : built_in_maps()) {
    if (file.layout == layout) files.push_back(file);
  }
  return files;
}

}  // namespace ferry::models
