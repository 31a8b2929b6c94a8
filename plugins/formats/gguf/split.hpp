// A model in several files, as llama.cpp splits it: "NAME-00001-of-00003.gguf" and so on.
#pragma once

#include <optional>

#include "ferry/value.hpp"

namespace ferry::gguf {

/// What one file says of its place in the model.
struct Split {
  std::uint64_t index = 0;  ///< From 0.
  std::uint64_t count = 1;
  std::optional<std::uint64_t> tensor_count = {};  ///< Of all parts.

  /// "part 1 of 3"
  std::string text() const { return concat("part ", index + 1, " of ", count); }
  /// The name of another part, if this one's name has the usual form.
  std::optional<std::string> name_of(std::uint64_t other_index, std::string_view own_name) const;
};

/// Part 1 of 1 for a file that is not split.
Split split_of(const Value& metadata);

/// Whether a name ends as that of one part among several does.
bool is_named_as_part(std::string_view file_name);

}  // namespace ferry::gguf
