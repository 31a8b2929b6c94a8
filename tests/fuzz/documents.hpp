// The documents inside a file. Damage to one is wrapped in valid lengths and checksums, so that it reaches the parser.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ferry::fuzz {

struct Document {
  std::string label;  ///< The file's name, and for a part of it '#' and the part's.
  std::string bytes;
  std::function<std::string(std::string_view bytes)> file_with;  ///< The whole file, with these bytes in its place.
};

/// The file itself comes first. It must be undamaged.
std::vector<Document> documents_in(const std::string& name, const std::string& file);

}  // namespace ferry::fuzz
