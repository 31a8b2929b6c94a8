// Folders, files and bytes for tests.
#pragma once

#include <doctest/doctest.h>

#include <cstring>
#include <filesystem>
#include <ostream>
#include <span>
#include <string>
#include <vector>

namespace ferry::test {

using Names = std::vector<std::string>;

class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  std::string path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }
  /// Makes folders on the way, and returns the path.
  std::string write(const std::string& name, std::string_view bytes) const;
  /// Sorted, hidden ones included.
  Names names(const std::string& subfolder = ".") const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::string& path);
/// A file in tests/fixtures.
std::string fixture(const std::string& name);
/// A path in the build tree.
std::string built(const std::string& name);

template <class Number>
std::string bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

inline std::span<const std::byte> as_span(const std::string& bytes) { return std::as_bytes(std::span{bytes}); }

/// The same for the same seed.
std::string random_bytes(std::size_t count, unsigned seed);

/// With any header, valid or not.
std::string safetensors_bytes(std::string_view header, std::string_view data = {});

/// With the first `from` changed, which must be there.
std::string replaced(std::string text, std::string_view from, std::string_view to);

}  // namespace ferry::test

/// Shows the text when it lacks the part.
#define CHECK_CONTAINS(text, part)                                     \
  do {                                                                 \
    const auto haystack = std::string{text};                           \
    CHECK_MESSAGE(haystack.find(part) != std::string::npos, haystack); \
  } while (false)
