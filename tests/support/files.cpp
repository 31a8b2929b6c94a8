#include "support/files.hpp"

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

namespace ferry::test {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "ferry-test-XXXXXX";
  REQUIRE(::mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view bytes) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream file{path_ / name, std::ios::binary};
  REQUIRE(file.write(bytes.data(), std::streamsize(bytes.size())).flush().good());
  return path_ / name;
}

Names TempDir::names(const std::string& subfolder) const {
  Names found;
  for (const auto& entry : std::filesystem::directory_iterator{path_ / subfolder})
    found.push_back(entry.path().filename());
  std::sort(found.begin(), found.end());
  return found;
}

std::string read_file(const std::string& path) {
  const std::ifstream file{path, std::ios::binary};
  REQUIRE_MESSAGE(file.good(), path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

std::string fixture(const std::string& name) { return FIXTURE_FOLDER "/" + name; }
std::string built(const std::string& name) { return BUILD_FOLDER "/" + name; }

std::string random_bytes(std::size_t count, unsigned seed) {
  std::mt19937_64 random{seed};
  std::vector<std::uint64_t> words(count / 8 + 1);
  std::generate(words.begin(), words.end(), random);
  return bytes_of(words).substr(0, count);
}

std::string safetensors_bytes(std::string_view header, std::string_view data) {
  return bytes_of<std::uint64_t>({header.size()}).append(header).append(data);
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  const std::size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

}  // namespace ferry::test
