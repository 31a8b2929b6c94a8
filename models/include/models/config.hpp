// Reading a JSON config, and editing it so that all other bytes stay as they are.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/encoding.hpp"
#include "ferry/session.hpp"

namespace ferry::config {

/// Keys from the outermost object inwards: {"text_config", "vocab_size"}.
using Path = std::vector<std::string>;

/// JSON as Python speaks it, in any TextEncoding.
Value read_json(const Source& source, const Session& session);

/// The text of a large JSON object, with a new value for one of its own keys. The text must be known to be valid, since
/// it is not parsed.
std::string with_member(std::string text, std::string_view key, const Value& value);

/// A JSON object. As in Python, the last of repeated keys counts. An edit ends the life of what `find` returned.
class Config {
 public:
  /// The companion file of that name, if there is one.
  static std::optional<Config> of(const CheckpointView& checkpoint, std::string_view name, const Session& session);
  Config(const Source& source, const Session& session);
  Config(std::string_view bytes, const Session& session) : Config(bytes, session.limit(Limit::objects)) {}
  Config(std::string_view bytes, std::uint64_t most_values);

  const Value& root() const { return root_; }
  /// Null if there is none.
  const Value* find(const Path& path) const;
  /// Every place that has this key, in the root object and in the objects within it.
  std::vector<Path> paths_to(std::string_view key) const;

  /// A new key goes last in its object, and missing objects are made.
  void set(const Path& path, const Value& value);
  /// Does nothing if there is no such key.
  void remove(const Path& path);

  bool is_changed() const { return is_changed_; }
  /// The encoding of the file that was read.
  TextEncoding encoding() const { return encoding_; }
  /// The text in plain UTF-8, which is all that transformers reads.
  const std::string& bytes() const { return text_; }

 private:
  void splice(std::size_t begin, std::size_t end, std::string_view replacement);

  std::uint64_t most_values_;
  TextEncoding encoding_;
  std::string text_;
  Value root_;
  bool is_changed_ = false;
};

}  // namespace ferry::config
