#include "release.hpp"

#include <cstdlib>

namespace ferry::test {

std::string kept(const std::string& name) { return KEPT_FOLDER "/" + name; }

std::string stored(const std::string& name) {
  const char* other = std::getenv("STORED_FILES");
  return other != nullptr ? other + ('/' + name) : kept("stored/" + name);
}

std::string kept_plugin(const std::string& name) { return BUILT_FOLDER "/" + name + ".so"; }

}  // namespace ferry::test
