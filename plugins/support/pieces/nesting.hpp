// The tree of a checkpoint that was saved flat, from the nested keys of each name.
#pragma once

#include <map>
#include <span>

#include "ferry/session.hpp"
#include "ferry/value.hpp"

namespace ferry::pieces {

class Nesting {
 public:
  explicit Nesting(const Session& session) : session_(session) {}

  /// An integer key after the first is a position in a list, whose gaps become null. Any other is a dict's key.
  void add(std::span<const Value> keys, Value leaf);
  /// Null if there are only tensors, each under its own name.
  Value take_tree();

 private:
  struct Node {
    Value leaf = {};
    Value::Kind container = Value::Kind::null;            ///< Null for a leaf.
    std::vector<std::pair<Value, std::size_t>> children;  ///< Keys and nodes, in the order first seen.
    std::uint64_t length = 0;                             ///< Of a list.
  };

  Value take(std::size_t node);

  const Session& session_;
  std::vector<Node> nodes_{{{}, Value::Kind::dict, {}}};
  std::map<std::pair<std::size_t, std::string>, std::size_t> child_named_;
  std::uint64_t list_items_ = 0;
  bool is_flat_ = true;
};

}  // namespace ferry::pieces
