// From a checkpoint's tree to a pickle, in the types that one reader accepts.
#pragma once

#include <set>

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"
#include "pickle/emitter.hpp"

namespace ferry::pickle {

/// Its tree, or a dict of its tensors if it has none.
Value tree_or_dict(const CheckpointView& checkpoint);

/// Whether it is a call on arguments of these kinds and nothing more. A tree may have been edited, so a class's name
/// is not enough to go by.
bool is_call_on(const Value& object, std::initializer_list<Value::Kind> kinds);

/// Emits no global that the reader does not know, unless the user allowed it.
class TreeEmitter {
 public:
  /// `reader` is for warnings: "paddle.load".
  TreeEmitter(const Session& session, int protocol, std::string_view reader)
      : session_(session), out_(protocol), reader_(reader) {}
  virtual ~TreeEmitter() = default;

 protected:
  /// Warns of what became plain data.
  void emit_tree(const Value& tree);
  const Session& session() const { return session_; }
  Emitter& out() { return out_; }

  virtual void emit_tensor(const Value& node) = 0;
  /// To know "builtins.int" is to read integers of any length.
  virtual bool knows_symbol(const std::string& name) const = 0;
  /// Every reader knows complex numbers and OrderedDict.
  virtual bool knows_object(const Value& object) const;

 private:
  void emit(const Value& value);
  void emit_each(const Value& container);
  void emit_key(const Value& key);
  void emit_contents(const Value& container, bool are_keys = false);
  void emit_set(const Value& container);
  void emit_big_integer(const Value& value);
  void emit_symbol(const std::string& name);
  void emit_plain_form(const Value& object);
  void emit_object(const Value& object);
  bool is_kept(const Value& value) const;
  bool is_kept_symbol(const std::string& name) const { return knows_symbol(name) || session_.user_allows(name); }
  bool stays_hashable(const Value& value) const;

  const Session& session_;
  Emitter out_;
  std::string_view reader_;
  std::set<std::string> replaced_;
};

}  // namespace ferry::pickle
