#include "params_loader.hpp"

#include <unordered_set>

#include "ferry/tree.hpp"
#include "pieces/collector.hpp"
#include "pieces/lone_rank.hpp"
#include "torch/describe.hpp"

namespace ferry::paddle {
namespace {

using pickle::Object;
using torch::StoredTensor;
using Kind = Value::Kind;

// The name table comes last, with some fifty bytes for each tensor.
constexpr std::uint64_t longest_probed_table = 1 << 20;

bool has_name_table(const Source& file) {
  const std::uint64_t count = std::min(file.size(), longest_probed_table);
  return file.read(file.size() - count, count).find(name_table_key) != std::string::npos;
}

/// Whether it calls `tuple` and then makes an array, as the nested form does.
bool has_named_array(std::string_view head) {
  const std::size_t call = std::min(head.find("\ntuple\n"), head.find("\x05tuple\x94\x93"));
  return head.find("_reconstruct", call) != std::string_view::npos;
}

/// Removes the entry, if there is one.
std::optional<Value> take_dict(Value& dict, std::string_view key) {
  const Value* found = dict.find(key);
  if (found == nullptr) return std::nullopt;
  const auto value = dict.items.begin() + (found - dict.items.data());
  Value taken = std::move(*value);
  dict.items.erase(value - 1, value + 1);
  if (entries_of(taken) == nullptr) malformed("its entry ", quote(key), " is no dict");
  return std::move(*entries_of(taken));
}

const std::vector<Value>& items_under(const Value& dict, std::string_view key, Kind kind) {
  const Value* found = dict.find(key);
  const auto fits = [kind](const Value& item) { return item.is(kind); };
  if (found == nullptr || !(found->is(Kind::list) || found->is(Kind::tuple)) ||
      !std::all_of(found->items.begin(), found->items.end(), fits))
    malformed("its slicing has no valid ", quote(key));
  return found->items;
}

class ParamsReader {
 public:
  explicit ParamsReader(Catalog& catalog) : catalog_(catalog) {}

  void read(pickle::Pickle pickle) {
    const bool is_flat = pickle.root().find(name_table_key).has_value();
    Value tree = read_arrays(std::move(pickle), is_flat);
    if (Value* entries = entries_of(tree)) {
      if (const auto slicing = take_dict(*entries, slicing_key)) join_slices(*slicing, *entries);
      if (const auto table = take_dict(*entries, name_table_key)) read_name_table(*table);
    }
    // As in paddle.load, all arrays are tensors if nothing says which are.
    const bool are_all_tensors = !is_flat && internal_names_.empty();
    for_each_tensor(tree, [&](Value& node) {
      if (are_all_tensors || listed_.contains(node.text)) node.bits = 0;
      add(node);
    });
    catalog_.set_tree(tree);
  }

  bool has_internal_names() const { return has_internal_names_; }

 private:
  struct Sliced {
    Shape shape;
    std::vector<StoredTensor> slices;
  };

  Value read_arrays(pickle::Pickle pickle, bool is_flat) {
    const auto resolve = [](Object /*id*/) -> StoredTensor {
      malformed("the pickle refers to data that is stored outside it");
    };
    const auto find = [&](Object object, torch::Rebuilder& rebuilder) {
      return is_flat ? std::nullopt : find_named_array(object, rebuilder);
    };
    const auto take = [&](const std::string& name, const StoredTensor& array, pickle::Id object) {
      if (!arrays_.emplace(name, array).second) malformed("names clash: two arrays are called ", quote(name));
      const auto internal = internal_names_.find(object);
      has_internal_names_ |= internal != internal_names_.end() && internal->second != name;
    };
    return torch::read_tree(std::move(pickle), resolve, catalog_, {.find_tensor = find}, take);
  }

  /// In the nested form, a tensor is (internal name, array).
  std::optional<StoredTensor> find_named_array(Object object, torch::Rebuilder& rebuilder) {
    const bool is_call = object.maker() == "builtins.tuple" && object.arguments().size() == 1;
    const Object pair = is_call ? object.arguments()[0] : object;
    if (!pair.is(pickle::Kind::tuple) || pair.size() != 2 || !pair[0].is_text()) return std::nullopt;
    auto array = rebuilder.find(pair[1]);
    if (!array) return std::nullopt;
    array->roles = 0;
    internal_names_.try_emplace(object.id(), pair[0].is_in_source() ? "" : pair[0].text());
    return array;
  }

  void read_name_table(const Value& table) {
    for_each_child(table, [&](const Value& key, const Value& internal_name) {
      listed_.insert(key_text(key));
      has_internal_names_ |= internal_name.text != key_text(key);
    });
  }

  Sliced take_slices(const Value& facts) {
    Sliced sliced;
    for (const Value& extent : items_under(facts, sliced_shape_key, Kind::integer)) sliced.shape.push_back(extent.bits);
    catalog_.check_limit(Limit::rank, sliced.shape.size(), "an array's rank");
    std::uint64_t count = 0;
    for (const Value& name : items_under(facts, slices_key, Kind::string)) {
      auto slice = arrays_.extract(name.text);
      if (!slice) malformed("its slice ", quote(name.text), " is missing");
      if (slice.mapped().shape.size() != 1 || !slice.mapped().source)
        malformed("its slice ", quote(name.text), " is no vector");
      count = checked_add(count, slice.mapped().shape[0]);
      sliced.slices.push_back(std::move(slice.mapped()));
    }
    if (sliced.slices.empty() || count != element_count(sliced.shape))
      malformed("its slices hold ", count_of(count, "element"), ", but its shape is ", shape_text(sliced.shape));
    return sliced;
  }

  /// Each whole takes the place of its first slice.
  void join_slices(const Value& slicing, Value& entries) {
    std::unordered_map<std::string, Value> whole_of;
    for_each_child(slicing, [&](const Value& key, const Value& facts) {
      const std::string name = key_text(key);
      Sliced sliced = within_tensor(name, [&] { return take_slices(facts); });
      if (arrays_.contains(name) || !sliced_.emplace(name, std::move(sliced)).second)
        malformed("names clash: two arrays are called ", quote(name));
      whole_of[facts.find(slices_key)->items.front().text] = key;
    });
    Value joined = Value::dict();
    for_each_child(entries, [&](const Value& key, Value& value) {
      if (!value.is(Kind::tensor) || arrays_.contains(value.text)) return joined.append(key, std::move(value));
      if (const auto whole = whole_of.find(value.text); whole != whole_of.end())
        joined.append(whole->second, Value::tensor(key_text(whole->second), value.bits));
    });
    entries = std::move(joined);
  }

  void add(const Value& node) {
    // NumPy has no bfloat16, and Paddle no uint16.
    const auto type_of = [&node](const StoredTensor& array) {
      return array.dtype == dtype::u16 && !is_numpy(node) ? dtype::bf16 : array.dtype;
    };
    if (const auto array = arrays_.find(node.text); array != arrays_.end()) {
      array->second.dtype = type_of(array->second);
      return array->second.add_to(catalog_, node.text);
    }
    const auto sliced = sliced_.find(node.text);
    if (sliced == sliced_.end()) malformed("the slice ", quote(node.text), " is not at the top of the dict");
    const Shape& shape = sliced->second.shape;
    pieces::Collector collector{pieces::Repeats::overlap};
    std::uint64_t start = 0;
    for (const StoredTensor& slice : sliced->second.slices) {
      collector.add_range({node.text, type_of(slice), Shape(shape.size()), shape}, start, start + slice.shape[0],
                          slice.chunk());
      start += slice.shape[0];
    }
    collector.move_to(catalog_);
  }

  Catalog& catalog_;
  std::unordered_map<std::string, StoredTensor> arrays_;
  std::unordered_map<std::string, Sliced> sliced_;
  std::unordered_set<std::string> listed_;
  std::unordered_map<pickle::Id, std::string> internal_names_;
  bool has_internal_names_ = false;
};

}  // namespace

Match ParamsLoader::probe(const Input& input) const {
  if (!starts_like_a_pickle(input.head)) return Match::no;
  // A static graph's weights are a dict of arrays like any other, which only the suffix tells apart.
  const std::string name = lower_case(input.name);
  const bool is_paddles = name.ends_with(".pdparams") || name.ends_with(".pdopt") || has_named_array(input.head) ||
                          has_name_table(input.source);
  return is_paddles ? Match::certain : Match::no;
}

void ParamsLoader::load(const Input& input, Catalog& catalog) const {
  const pieces::LoneRankCheck lone_rank{input, params_format, catalog};
  Cursor cursor{input.source};
  pickle::Pickle pickle{cursor, catalog};
  if (cursor.remaining() > 0) malformed(cursor.remaining(), " bytes follow its pickle");
  ParamsReader reader{catalog};
  reader.read(std::move(pickle));
  // A flex checkpoint has names of its own.
  if (reader.has_internal_names() && !input.name.ends_with(".distcp"))
    catalog.note("Paddle's internal names of tensors are not kept");
}

void ParamsLoader::scan(const Input& input, Catalog& catalog) const { pickle::scan_all(input.source, catalog); }

}  // namespace ferry::paddle
