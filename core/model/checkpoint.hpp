// Tensors in order, metadata and a tree.
#pragma once

#include <map>
#include <unordered_map>

#include "ferry/value.hpp"
#include "io/arena.hpp"
#include "model/name_index.hpp"

struct ferry_checkpoint {};

namespace ferry::core {

class Ledger;

class Checkpoint : public ferry_checkpoint {
 public:
  explicit Checkpoint(std::shared_ptr<Arena> arena) : arena_(std::move(arena)) {}

  Arena& arena() const { return *arena_; }
  const std::shared_ptr<Arena>& shared_arena() const { return arena_; }
  Context& context() const { return arena_->context(); }

  /// One with the same metadata, tree and companions, and no tensors. Its arena is this one's, or one that depends on
  /// it.
  std::unique_ptr<Checkpoint> without_tensors(const std::shared_ptr<Arena>& arena = {}) const;
  std::unique_ptr<Checkpoint> copy(const std::shared_ptr<Arena>& arena = {}) const;

  const std::deque<Tensor>& tensors() const { return tensors_; }
  const Tensor& tensor(std::size_t index) const;
  /// Its name must not be changed.
  Tensor& tensor(std::size_t index) { return const_cast<Tensor&>(std::as_const(*this).tensor(index)); }
  /// Or FERRY_NO_TENSOR.
  std::size_t find(std::string_view name) const;
  /// Fails if the name is taken.
  Tensor& add(Tensor tensor);
  /// Checks a tensor as a plugin or an embedder describes it. It has no chunks yet.
  Tensor describe(const ferry_tensor& described) const;

  const Value& metadata() const { return metadata_; }
  const Value* find_metadata(const std::string& key) const;
  void set_metadata(std::string_view key, Value value);
  void remove_metadata(std::string_view key);
  /// Of repeated keys, the last value wins.
  void replace_metadata(Value dict);

  const Value& tree() const { return tree_; }
  void set_tree(Value tree);
  /// For a tree that a program hands over: its plain values are meant to be saved, in any format.
  void set_given_tree(Value tree);

  /// For the C side. Valid until the metadata or tree changes.
  const ferry_value* c_metadata() const { return cached(c_metadata_, metadata_); }
  const ferry_value* c_tree() const { return cached(c_tree_, tree_); }

  /// A file of the model folder, as edited. Null if there is none. Fails if a stray link leads to it.
  const Source* companion(std::string_view file_name) const;
  /// As `companion`, and remembered: what a transform reads there decides its values, so resuming must check it.
  const Source* companion_for_plugin(std::string_view file_name) const;
  std::map<std::string, const Source*> companions_given_to_plugins() const;
  /// Sorted.
  std::vector<std::string> companions() const;
  /// Takes another's folder and its edits to the files there. The arena must depend on the other's.
  void take_companions(const Checkpoint& other) {
    arena_->model_folder = other.arena_->model_folder;
    edited_companions_ = other.edited_companions_;
  }
  /// No content removes it.
  void set_companion(std::string_view file_name, std::optional<std::string_view> content);

  /// Ties the tensors whose chunks are the same, and no others.
  void find_ties();
  /// Replaces all tensor data with zeros. Ties stay.
  void blank();

  std::string format;
  std::string name;  ///< The path that it was opened by, quoted, for messages.
  /// The layout that an edit gave it, or FERRY_KEEP_LAYOUT. Saving then applies no other. Empty if none was chosen.
  std::string chosen_layout;
  /// The options of opening and editing that made it. With its sources, they decide its values.
  std::string recipe;
  /// The format of the source file, if the tree's plain values are that file's own. They then go into the metadata of
  /// another format only on request. Empty if they came from a program, or from such metadata.
  std::string format_of_values;
  /// Globs for the plain values that were left out when the source file was written.
  std::vector<std::string> withheld_values;
  /// Whether it was opened with the option "follow-links", which then holds for the operands of its edits too.
  bool follows_links = false;
  /// What became of each tensor that was opened. Null while that is nothing.
  std::shared_ptr<const Ledger> ledger;
  /// The first tensor that an embedder added for each address, dtype and shape.
  std::map<std::tuple<const void*, std::string_view, Shape>, std::size_t> memory_tensors;

 private:
  const ferry_value* cached(std::unique_ptr<CValue>& cache, const Value& value) const;

  std::shared_ptr<Arena> arena_;
  std::deque<Tensor> tensors_;
  NameIndex tensor_index_;
  Value metadata_ = Value::dict();
  std::unordered_map<std::string, std::size_t> metadata_index_;
  Value tree_;
  std::map<std::string, const Source*, std::less<>> edited_companions_;
  mutable std::mutex cache_mutex_;
  mutable std::map<std::string, const Source*> given_companions_;
  mutable std::unique_ptr<CValue> c_metadata_;
  mutable std::unique_ptr<CValue> c_tree_;
};

}  // namespace ferry::core
