// A map file, checked and parsed. docs/reference/maps.md describes the format.
#pragma once

#include <map>

#include "expression.hpp"

namespace ferry::layout {

/// In a file, and again once its loops are unrolled.
inline constexpr std::size_t most_rules = 20'000;

enum class Direction { forward, backward };

/// Text on the side of `from`, and on that of `to`.
template <class Text>
struct Sides {
  Text from = {};
  Text to = {};

  const Text& input(Direction direction) const { return direction == Direction::forward ? from : to; }
  const Text& output(Direction direction) const { return direction == Direction::forward ? to : from; }
};

/// An operation as it is written, such as "join: {axis: 1}".
struct Action {
  std::string name;
  std::string placeholder;  ///< That which "stack" and "unstack" go over.
  std::map<std::string, std::vector<Expression>, std::less<>> arguments;
};

/// A variable of "for", with its words, or else the numbers below `count`.
struct Loop {
  std::string variable;
  std::vector<std::string> words;
  std::optional<Expression> count;
};

struct Rule {
  enum class Kind { move, drop, drop_zeros, group };

  Kind kind = Kind::move;
  std::string place;  ///< "line 12"
  std::vector<Loop> loops;
  std::optional<Expression> condition;
  Sides<std::string> prefixes;
  Sides<std::vector<std::string>> names;
  std::vector<Action> actions;  ///< A group's follow those of each rule in it.
  std::vector<Rule> rules;
};

struct Requirement {
  Expression condition;
  std::string complaint;
  std::optional<Loop> loop = {};           ///< It must hold in every turn.
  std::optional<Expression> subject = {};  ///< Its value ends the complaint.
};

/// A vector of F32 on the side of `to` alone, with one value for each turn of the loop.
struct ComputedTensor {
  std::string name;
  std::optional<Expression> condition;
  std::optional<Loop> loop;
  Expression value;
};

/// A JSON file's keys, each with the expression that gives it. Dots lead into nested objects.
using Assignments = std::vector<std::pair<std::string, Expression>>;

/// A key without the "?" or "??" that says what becomes of an unknown value.
inline std::string_view unmarked(std::string_view key) { return key.substr(0, key.find('?')); }

/// What a layout has in place of config.json: the JSON file `name`, or the GGUF metadata of `architecture`.
struct SettingsFile {
  std::string name;
  std::string architecture;
  std::vector<std::string> known_keys;
  /// A config from elsewhere must give the values that these have. One that ends in "?" is off where it is absent.
  std::vector<std::string> checked_keys;
  Assignments to_config;
  Assignments from_config;
  std::vector<Requirement> reading_requires;
  std::vector<Requirement> writing_requires;
  std::vector<Requirement> writing_warnings;
  std::vector<Requirement> running_requires;  ///< What llama.cpp needs of the metadata, in its keys.
  std::string reading_note;
};

struct Map {
  std::vector<std::string> model_types;  ///< Empty if any will do.
  std::optional<Expression> condition;
  std::map<std::string, Expression, std::less<>> sizes;
  std::vector<Requirement> requirements;
  /// Whether the side of `to` stores each name of a tied weight, or only one. None leaves ties as they are.
  std::optional<bool> stores_ties;
  std::optional<SettingsFile> settings;
  std::string nested_config;  ///< The object in the config whose keys come before the config's own.
  bool is_complete = false;   ///< Every rule must find its tensors.
  std::vector<ComputedTensor> computed;
  std::vector<Rule> rules;

  bool is_for_gguf() const { return settings && !settings->architecture.empty(); }
};

Map parse_map(std::string bytes);

}  // namespace ferry::layout
