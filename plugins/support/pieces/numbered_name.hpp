// File names with numbers in them.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <vector>

namespace ferry::pieces {

/// The numbers that stand for each '#' of a pattern such as "#_#.distcp". Empty unless all of the name fits it.
inline std::optional<std::vector<std::uint64_t>> numbers_in(std::string_view name, std::string_view pattern) {
  std::vector<std::uint64_t> numbers;
  for (const char wanted : pattern) {
    if (wanted == '#') {
      const auto [end, failure] = std::from_chars(name.data(), name.data() + name.size(), numbers.emplace_back());
      if (failure != std::errc{}) return std::nullopt;
      name.remove_prefix(std::size_t(end - name.data()));
    } else if (name.starts_with(wanted)) {
      name.remove_prefix(1);
    } else {
      return std::nullopt;
    }
  }
  return name.empty() ? std::optional{numbers} : std::nullopt;
}

}  // namespace ferry::pieces
