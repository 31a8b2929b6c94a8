// Keeping the bytes that writers give, until their files are filled.
#pragma once

#include <array>
#include <memory_resource>
#include <string_view>

namespace ferry::core {

/// Some formats put the same few headers around each of a million pieces, so a text that was given recently is shared.
class TextPool {
 public:
  /// A copy that lasts as long as the pool.
  std::string_view keep(std::string_view text) {
    if (text.size() > longest_shared) return copy_of(text);
    std::string_view& recent = recent_.at(std::hash<std::string_view>{}(text) % recent_.size());
    if (recent != text) recent = copy_of(text);
    return recent;
  }

 private:
  static constexpr std::size_t longest_shared = 4 << 10;

  std::string_view copy_of(std::string_view text) {
    auto* copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
    copy[text.copy(copy, text.size())] = '\0';
    return {copy, text.size()};
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::array<std::string_view, 1024> recent_;  // By hash.
};

}  // namespace ferry::core
