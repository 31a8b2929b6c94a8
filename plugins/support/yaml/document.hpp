// A YAML document as a plain tree, in which every node knows its line.
#pragma once

#include <span>

#include "ferry/error.hpp"

namespace ferry::yaml {

inline constexpr std::uint64_t most_bytes = 1 << 20;

struct Node {
  enum class Kind { nothing, text, list, mapping };

  Kind kind = Kind::nothing;
  std::size_t line = 0;  ///< From 1.
  std::string text = {};
  std::vector<Node> items = {};  ///< A list's items, or a mapping's values.
  std::vector<Node> keys = {};   ///< A mapping's, which are all text and all differ.

  /// Null if this is no mapping, or lacks the key.
  const Node* find(std::string_view key) const;

  // These fail, with the line, for a node of another kind. `what` is its name in that message.
  const std::string& as_text(std::string_view what) const;
  const Node& as_mapping(std::string_view what) const;
  /// A mapping that has no other keys.
  const Node& with_keys(std::string_view what, const std::vector<std::string>& allowed) const;

  /// A list's items. Anything else counts as a list of one, and nothing as an empty list.
  std::span<const Node> as_list() const;

  [[noreturn]] void fail(std::string_view message, std::string hint = {}) const;
};

/// `bytes` are a file's, in any TextEncoding. Aliases and the key "<<" are expanded, within limits on size and depth.
Node parse(std::string bytes);

}  // namespace ferry::yaml
