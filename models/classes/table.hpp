// Looking up entries in table.json and in the user's own table. README.md describes them.
#pragma once

#include <optional>
#include <span>

#include "ferry/value.hpp"

namespace ferry::models {

/// The text of table.json, which has one entry on each line.
std::string_view built_in_table();

class Table {
 public:
  /// Reads the file that $FERRY_MODELS names, if any.
  Table();

  /// The user's entry comes first. Of the built-in table, only that line is parsed.
  std::optional<Value> find(std::string_view key) const;

 private:
  Value own_entries_;
};

/// A member of an entry, or a null value, which has no text and no items.
const Value& member(const Value& entry, std::string_view key);

/// Calls `visit(key, value)` for each member, if `object` is one.
template <class Visit>
void for_each_member(const Value& object, const Visit& visit) {
  for (std::size_t at = 0; object.is(Value::Kind::dict) && at < object.entry_count(); ++at)
    visit(object.key_at(at).text, object.value_at(at));
}

}  // namespace ferry::models
