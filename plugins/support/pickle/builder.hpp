// Adds objects to a pickle's graph, within the limits.
#pragma once

#include "ferry/value_limit.hpp"
#include "pickle/pickle.hpp"

namespace ferry::pickle {

// Every graph starts with these.
inline constexpr Id none_id = 0;
inline constexpr Id false_id = 1;
inline constexpr Id true_id = 2;
inline constexpr Id empty_tuple_id = 3;

using Ids = std::span<const Id>;

class GraphBuilder {
 public:
  /// The limits grow with how far `outermost` has read, which is the cursor of the pickle that holds all others.
  GraphBuilder(const Cursor& outermost, const Session& session, Graph& graph)
      : outermost_(outermost),
        session_(session),
        graph_(graph),
        objects_limit_(session.limit(Limit::objects)),
        start_(outermost.position()) {
    make(Kind::none);
    make(Kind::boolean, 0);
    make(Kind::boolean, 1);
    make(Kind::tuple);
  }

  Graph& graph() const { return graph_; }

  /// Returns how many opcodes have been read, this one included.
  std::uint64_t count_opcode() {
    admit_objects(++opcode_count_ / opcodes_per_object);
    return opcode_count_;
  }

  /// The most that are allowed grows with the bytes read, so it is worked out anew whenever it is reached.
  void admit_objects(std::uint64_t count) {
    if (count <= most_objects_) return;
    const std::uint64_t most_values = most_values_in(bytes_read(), objects_limit_);
    most_objects_ = std::min<std::uint64_t>(objects_per_value * most_values, Graph::zero);
    if (count <= most_objects_) return;
    throw Error(Errc::limit, concat("the number of objects in the pickle is above the limit of ", most_objects_),
                "if you trust the file, raise it with --limit objects=N");
  }

  Object at(Id id) const { return {graph_, id}; }

  Graph::Instance& instance(Id id) { return graph_.instances[graph_.nodes[id].payload]; }

  /// For what has been read so far.
  Allowance& allowance() {
    graph_.allowance.cover(opcode_count_, bytes_read());
    return graph_.allowance;
  }

  std::vector<Id> items_of(Id sequence, std::size_t first) {
    allowance().spend_steps(at(sequence).size());
    std::vector<Id> items;
    for (std::size_t index = first; index < at(sequence).size(); ++index) items.push_back(at(sequence)[index].id());
    return items;
  }

  Id make(Kind kind, std::uint64_t payload = 0, std::uint64_t size = 0, bool is_in_source = false) {
    admit_objects(graph_.nodes.size() + 1);
    graph_.nodes.push_back({kind, is_in_source ? 1U : 0U, size & ((1ULL << 55U) - 1), payload});
    return Id(graph_.nodes.size() - 1);
  }

  Id make_text(Kind kind, std::string_view text) {
    session_.check_limit(Limit::header_bytes, graph_.texts.size() + text.size(), "the text in the pickle");
    graph_.texts += text;
    return make(kind, graph_.texts.size() - text.size(), text.size());
  }

  Id make_tuple(Ids items) {
    graph_.tuples.insert(graph_.tuples.end(), items.begin(), items.end());
    return make(Kind::tuple, graph_.tuples.size() - items.size(), items.size());
  }

  Id make_container(Kind kind) {
    graph_.containers.emplace_back();
    return make(kind, graph_.containers.size() - 1);
  }

  /// Returns false if the target cannot take them. An instance takes items too: it may be a subclass of list or dict.
  [[nodiscard]] bool fill(Id target, Kind kind, Ids items) {
    if (at(target).is(Kind::instance)) {
      if (kind == Kind::set) kind = Kind::list;
      Id& contents = instance(target).contents;
      if (contents == none_id) contents = make_container(kind);
      target = contents;
    }
    if (!at(target).is(kind) || (kind == Kind::dict && items.size() % 2 != 0)) return false;
    std::vector<Id>& container = graph_.containers[graph_.nodes[target].payload];
    container.insert(container.end(), items.begin(), items.end());
    return true;
  }

 private:
  // An object of the graph takes a fraction of the memory of a value, and a tensor is made of some ten of them.
  static constexpr std::uint64_t objects_per_value = 3;
  // Most opcodes make no object, but they may still fill the stack or a container.
  static constexpr std::uint64_t opcodes_per_object = 4;

  std::uint64_t bytes_read() const { return outermost_.position() - start_; }

  const Cursor& outermost_;
  const Session& session_;
  Graph& graph_;
  std::uint64_t objects_limit_;
  std::uint64_t start_;
  std::uint64_t most_objects_ = 0;
  std::uint64_t opcode_count_ = 0;
};

}  // namespace ferry::pickle
