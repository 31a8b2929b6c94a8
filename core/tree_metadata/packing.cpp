#include "tree_metadata/packing.hpp"

#include "common/json_reader.hpp"
#include "ferry/plain_values.hpp"
#include "json/tagged.hpp"
#include "model/ledger.hpp"
#include "tree_metadata/typed_text.hpp"
#include "tree_metadata/withholding.hpp"

namespace ferry::core {
namespace {

using Kind = Value::Kind;

constexpr std::int64_t tree_metadata_version = 1;
constexpr std::size_t most_named_values = 8;

/// Whether the names alone say all that the tree does.
bool is_flat(const Value& tree) {
  if (tree.is(Kind::null)) return true;
  const bool incidental = tree.is(Kind::object) && (tree.bits & FERRY_OBJECT_INCIDENTAL) != 0;
  const Value& dict = incidental ? tree.contents() : tree;
  for (std::size_t at = 0; dict.is(Kind::dict) && at < dict.entry_count(); ++at) {
    const Value& key = dict.key_at(at);
    if (!key.is(Kind::string) || dict.value_at(at) != Value::tensor(key.text)) return false;
  }
  return dict.is(Kind::dict);
}

/// Lists of names.
Value ties_of(const Checkpoint& checkpoint) {
  std::map<std::size_t, Value> groups;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.tied_to == FERRY_NO_TENSOR) continue;
    const auto [group, is_new] = groups.try_emplace(tensor.tied_to, Value::list());
    if (is_new) group->second.items.push_back(Value::string(checkpoint.tensor(tensor.tied_to).name));
    group->second.items.push_back(Value::string(tensor.name));
  }
  Value ties = Value::list();
  for (auto& group : groups) ties.items.push_back(std::move(group.second));
  return ties;
}

/// From each name that was dropped to the one that has its values.
Value aliases_of(const Checkpoint& checkpoint) {
  Value aliases = Value::dict();
  if (!checkpoint.ledger) return aliases;
  for (const Ledger::DroppedTie& tie : checkpoint.ledger->dropped_ties)
    aliases.append(tie.name, Value::string(checkpoint.tensor(tie.tensor).name));
  return aliases;
}

/// With the places of the aliases, if those are still known.
const Value& whole_tree(const Checkpoint& checkpoint) {
  if (!checkpoint.ledger || checkpoint.ledger->dropped_ties.empty()) return checkpoint.tree();
  const auto& [with_ties, without_ties] = checkpoint.ledger->tree_with_and_without_ties;
  return checkpoint.tree() == without_ties ? with_ties : checkpoint.tree();
}

/// How the plain values of a tree get into a format that has no place for the tree.
enum class ValueRoute {
  carried,     ///< In "ferry.tree".
  own,         ///< The same, and they stay the file's own: it is saved again in the format that it had.
  own_stored,  ///< The format stores them as items beside the tensors, so "ferry.tree" needs only their places.
  withheld
};

ValueRoute route_of_values(const Checkpoint& checkpoint, std::string_view format, std::uint32_t traits,
                           const Session& session) {
  if (checkpoint.format_of_values.empty() || session.option("with-values") == "true") return ValueRoute::carried;
  if ((traits & FERRY_MIRRORS_TREE) == 0) return ValueRoute::withheld;
  // A container makes files of its own for what it mirrors. A single file has only its metadata for that.
  if ((traits & FERRY_IS_CONTAINER) != 0 && has_named_parts(checkpoint.tree())) return ValueRoute::own_stored;
  return format == checkpoint.format_of_values ? ValueRoute::own : ValueRoute::withheld;
}

/// Adds the members "tree", "own_values" and "withheld", as far as they have anything to say.
void pack_tree(const Checkpoint& checkpoint, ValueRoute route, Value& tree_metadata, Session& session) {
  std::vector<std::string> withheld;
  if (const Value& whole = whole_tree(checkpoint); !is_flat(whole)) {
    Value tree = whole;
    if (route == ValueRoute::withheld) withheld = withhold_values(tree);
    if (route == ValueRoute::own_stored) withheld = blank_values(tree);
    if (!is_flat(tree)) tree_metadata.append("tree", std::move(tree));
    if (route == ValueRoute::own || route == ValueRoute::own_stored)
      tree_metadata.append("own_values", Value::boolean(true));
  }
  if (!withheld.empty()) {
    session.note(concat("left out the plain values ", quote_some(withheld, most_named_values),
                        "; to carry them in the output's metadata, pass --with-values"));
  }
  withheld.insert(withheld.end(), checkpoint.withheld_values.begin(), checkpoint.withheld_values.end());
  Value record = Value::list();
  for (const std::string& name : names_for_record(withheld)) record.items.push_back(Value::string(name));
  if (!record.items.empty()) tree_metadata.append("withheld", std::move(record));
}

void report_locations(const Checkpoint& checkpoint, Session& session) {
  std::set<std::string_view> tags;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!tensor.location.empty() && tensor.location != "cpu") tags.insert(tensor.location);
  }
  if (!tags.empty()) session.note("this format stores no locations; dropped the tags " + quote_some(tags));
}

void report_dropped(const Checkpoint& checkpoint, std::uint32_t traits, Session& session) {
  std::vector<std::string_view> keys;
  keys.reserve(checkpoint.metadata().entry_count());
  for (std::size_t at = 0; at < checkpoint.metadata().entry_count(); ++at)
    keys.push_back(checkpoint.metadata().key_at(at).text);
  // That key only says which framework saved it.
  std::erase(keys, "format");
  if (!keys.empty()) session.note("this format stores no metadata; dropped " + quote_some(keys));
  if ((traits & FERRY_HOLDS_TREE) == 0 && !is_flat(whole_tree(checkpoint)) && !checkpoint.tree().is(Kind::tensor))
    session.warn("this format stores only named tensors; dropped the nesting and the other values");
  if ((traits & FERRY_HOLDS_TIES) == 0 && !ties_of(checkpoint).items.empty())
    session.note("this format stores no ties; tied tensors became separate copies");
  if (!aliases_of(checkpoint).items.empty())
    session.note("this format stores no metadata; the dropped ties are not recorded");
}

const Value* member(const Value& tree_metadata, std::string_view key, Kind kind) {
  const Value* value = tree_metadata.find(key);
  if (value != nullptr && !value->is(kind)) malformed(quote(key), " has the wrong type");
  return value;
}

void restore_tree(Checkpoint& checkpoint, Value tree, bool has_own_values) {
  if (has_own_values) {
    fill_in_values(tree, checkpoint.tree());
  } else {
    checkpoint.format_of_values.clear();
  }
  checkpoint.set_tree(std::move(tree));
}

void restore_ties(Checkpoint& checkpoint, const Value& ties) {
  for (std::size_t group = 0; group < ties.items.size(); ++group) {
    for (const Value& name : ties.items[group].items) {
      const std::size_t index = checkpoint.find(name.text);
      if (index != FERRY_NO_TENSOR) checkpoint.tensor(index).former_tie = group + 1;
    }
  }
}

void restore_aliases(Checkpoint& checkpoint, const Value& aliases, Session& session) {
  std::uint64_t chunk_count = 0;
  for (std::size_t at = 0; at < aliases.entry_count(); ++at) {
    const std::string& name = aliases.key_at(at).text;
    if (checkpoint.find(name) != FERRY_NO_TENSOR) continue;
    const std::size_t kept = checkpoint.find(aliases.value_at(at).text);
    if (kept == FERRY_NO_TENSOR) {
      session.warn(concat("tensor ", quote(name), " was saved as a tie to ", quote(aliases.value_at(at).text),
                          ", which is not there"));
      continue;
    }
    Tensor alias = checkpoint.tensor(kept);
    checkpoint.context().limits.check(FERRY_LIMIT_TENSORS, chunk_count += alias.chunks.size(),
                                      "the pieces of its ties");
    alias.name = name;
    checkpoint.add(std::move(alias));
  }
  checkpoint.find_ties();
}

void restore_types(Checkpoint& checkpoint, const Value& types, Session& session) {
  std::set<std::string_view> seen;
  for (std::size_t at = 0; at < types.entry_count(); ++at) {
    const std::string& key = types.key_at(at).text;
    if (!seen.insert(key).second) continue;
    const Value* text = checkpoint.find_metadata(key);
    if (text == nullptr || !text->is(Kind::string)) continue;
    try {
      const std::uint64_t most_values = checkpoint.context().limits.get(FERRY_LIMIT_OBJECTS);
      checkpoint.set_metadata(key, from_typed_text({text->text, types.value_at(at).text}, most_values));
    } catch (const Error& error) {
      if (error.code() == Errc::limit) throw;
      session.warn(concat("metadata ", quote(key), " no longer has its recorded type; kept as a string"));
    }
  }
}

void unpack(Checkpoint& checkpoint, const std::string& text, Session& session) {
  const Value tree_metadata = from_tagged_json(read_json(text, checkpoint.context().limits.get(FERRY_LIMIT_OBJECTS)));
  const Value* version = member(tree_metadata, "version", Kind::integer);
  if (version == nullptr) malformed("it has no version");
  if (version->as_integer() != tree_metadata_version)
    malformed("version ", version->as_integer(), " needs a newer TensorFerry");
  const Value* ties = member(tree_metadata, "ties", Kind::list);
  const Value* aliases = member(tree_metadata, "aliases", Kind::dict);
  const Value* types = member(tree_metadata, "types", Kind::dict);
  const Value* own_values = member(tree_metadata, "own_values", Kind::boolean);
  if (const Value* withheld = member(tree_metadata, "withheld", Kind::list)) {
    for (const Value& name : withheld->items) checkpoint.withheld_values.push_back(name.text);
  }
  if (const Value* tree = tree_metadata.find("tree"))
    restore_tree(checkpoint, *tree, own_values != nullptr && own_values->bits != 0);
  if (ties != nullptr) restore_ties(checkpoint, *ties);
  if (aliases != nullptr) restore_aliases(checkpoint, *aliases, session);
  if (types != nullptr) restore_types(checkpoint, *types, session);
}

}  // namespace

Packed pack_metadata(const Checkpoint& checkpoint, std::string_view format, std::uint32_t traits, Session& session) {
  const auto lacks = [traits](std::uint32_t trait) { return (traits & trait) == 0; };
  if (lacks(FERRY_HOLDS_LOCATIONS)) report_locations(checkpoint, session);
  Packed packed{Value::dict()};
  const ValueRoute route = route_of_values(checkpoint, format, traits, session);
  if (route == ValueRoute::withheld && lacks(FERRY_HOLDS_TREE) && !lacks(FERRY_MIRRORS_TREE))
    withhold_values(packed.tree.emplace(checkpoint.tree()));
  if (lacks(FERRY_HOLDS_METADATA | FERRY_HOLDS_TYPED_METADATA)) {
    report_dropped(checkpoint, traits, session);
    return packed;
  }

  Value tree_metadata = Value::dict();
  tree_metadata.append("version", Value::integer(tree_metadata_version));
  if (lacks(FERRY_HOLDS_TREE)) pack_tree(checkpoint, route, tree_metadata, session);
  if (Value aliases = aliases_of(checkpoint); !aliases.items.empty())
    tree_metadata.append("aliases", std::move(aliases));
  if (Value ties = ties_of(checkpoint); lacks(FERRY_HOLDS_TIES) && !ties.items.empty())
    tree_metadata.append("ties", std::move(ties));

  Value& metadata = packed.metadata = checkpoint.metadata();
  Value types = Value::dict();
  for (std::size_t at = 0; lacks(FERRY_HOLDS_TYPED_METADATA) && at < metadata.entry_count(); ++at) {
    Value& value = metadata.value_at(at);
    if (value.is(Kind::string) && is_utf8(value.text)) continue;
    const TypedText typed = to_typed_text(value);
    value = Value::string(typed.text);
    types.append(metadata.key_at(at), Value::string(typed.type));
  }
  if (!types.items.empty()) tree_metadata.append("types", std::move(types));
  if (tree_metadata.entry_count() > 1) {
    if (metadata.find(tree_metadata_key) != nullptr)
      session.warn(concat("replaced the metadata ", quote(tree_metadata_key)));
    metadata.append(tree_metadata_key, Value::string(tagged_json(tree_metadata)));
  }
  return packed;
}

bool unpack_metadata(Checkpoint& checkpoint, Session& session) {
  const Value* tree_metadata = checkpoint.find_metadata(std::string{tree_metadata_key});
  if (tree_metadata == nullptr) return false;
  try {
    unpack(checkpoint, std::string{tree_metadata->text}, session);
  } catch (Error& error) {
    if (error.code() == Errc::limit) {
      error.add_place("metadata " + quote(tree_metadata_key));
      throw;
    }
    session.warn(concat("cannot use the metadata ", quote(tree_metadata_key), ": ", error.message(),
                        "; the tensors are read by name, without their nesting"));
    return false;
  }
  checkpoint.remove_metadata(tree_metadata_key);
  return true;
}

void edit_trees_of_parts(Checkpoint& checkpoint, const std::function<void(Value& tree)>& change) {
  const std::string suffix = concat('.', tree_metadata_key);
  for (std::size_t at = checkpoint.metadata().entry_count(); at-- > 0;) {
    const std::string key = checkpoint.metadata().key_at(at).text;
    if (!key.ends_with(suffix)) continue;
    Value tree_metadata;
    try {
      const std::uint64_t most_values = checkpoint.context().limits.get(FERRY_LIMIT_OBJECTS);
      tree_metadata = from_tagged_json(read_json(checkpoint.metadata().value_at(at).text, most_values));
    } catch (const Error& error) {
      if (error.code() == Errc::limit) throw;
      // What cannot be read cannot be selected from, and would restore nothing.
      checkpoint.remove_metadata(key);
      continue;
    }
    for (std::size_t entry = 0; tree_metadata.is(Kind::dict) && entry < tree_metadata.entry_count(); ++entry) {
      if (tree_metadata.key_at(entry).text != "tree") continue;
      Value whole = Value::dict();
      whole.append(key.substr(0, key.size() - suffix.size()), std::move(tree_metadata.value_at(entry)));
      change(whole);
      tree_metadata.value_at(entry) = whole.items.empty() ? Value{} : std::move(whole.value_at(0));
    }
    checkpoint.set_metadata(key, Value::string(tagged_json(tree_metadata)));
  }
}

void report_withheld_values(const Checkpoint& checkpoint, Session& session) {
  if (checkpoint.withheld_values.empty()) return;
  session.note(concat("the plain values ", quote_some(checkpoint.withheld_values, most_named_values),
                      " were left out when this checkpoint was written; to have them, convert its original again with "
                      "--with-values"));
}

}  // namespace ferry::core
