#include "pieces/rank_state.hpp"

#include "common/json_reader.hpp"
#include "ferry/tree.hpp"

namespace ferry::pieces {
namespace {

/// An entry of a dict, or an attribute of an object. Null if there is none, or if `node` is null.
const Value* member_of(const Value* node, std::string_view key) {
  if (node == nullptr) return nullptr;
  if (!node->is(Value::Kind::object)) return node->find(key);
  const Value* entry = node->contents().find(key);
  return entry != nullptr ? entry : node->state().find(key);
}

/// 0 if there is no such integer.
std::int64_t integer_in(const Value* node, std::string_view key) {
  const Value* number = member_of(node, key);
  return number != nullptr && number->is(Value::Kind::integer) ? number->as_integer() : 0;
}

std::optional<RankSign> find_degree_above_one(std::string_view maker, const Value* settings,
                                              std::initializer_list<std::string_view> keys,
                                              std::string_view remedy = join_elsewhere) {
  for (const std::string_view key : keys) {
    if (const std::int64_t degree = integer_in(settings, key); degree > 1)
      return RankSign{maker, concat("its ", quote(key), " of ", degree, " shows"), remedy};
  }
  return std::nullopt;
}

bool holds_distributed_tensor(const Value& node) {
  if (node.is(Value::Kind::object) && node.text.starts_with("torch.distributed.") &&
      (node.text.ends_with(".DTensor") || node.text.ends_with(".ShardedTensor")))
    return true;
  return std::any_of(node.items.begin(), node.items.end(), holds_distributed_tensor);
}

/// Stage 3 lists the parameters with their shapes, and leaves them empty in the module.
bool has_empty_parameters(const Value& tree, const FindShape& find_shape) {
  const Value* groups = member_of(&tree, "param_shapes");
  if (groups == nullptr || !groups->is(Value::Kind::list) || groups->items.empty()) return false;
  const Value& group = groups->items.front();
  const Value& shapes = group.is(Value::Kind::object) ? group.contents() : group;
  if (!shapes.is(Value::Kind::dict) || shapes.items.empty()) return false;
  const Shape* stored = find_shape("module." + shapes.key_at(0).text);
  return stored != nullptr && *stored == Shape{0};
}

std::optional<RankSign> find_deepspeed_sign(const Value& tree, const FindShape& find_shape) {
  const Value* optimizer = member_of(&tree, "optimizer_state_dict");
  for (const char* key : {"single_partition_of_fp32_groups", "fp32_flat_groups"}) {
    if (member_of(optimizer, key) != nullptr)
      return RankSign{"ZeRO", concat("its ", quote(key), " show"), name_the_folder};
  }
  if (member_of(&tree, "module") == nullptr) return std::nullopt;
  if (has_empty_parameters(tree, find_shape)) return RankSign{"ZeRO", "its empty parameters show", name_the_folder};
  // Sequence parallelism, which leaves the weights whole, counts in mp_world_size but not in these.
  const Value* degrees = member_of(&tree, "checkpoint_parallel_dimensions");
  if (degrees != nullptr && degrees->is(Value::Kind::dict))
    return find_degree_above_one("DeepSpeed", degrees, {"tp_degree", "pp_degree"});
  return find_degree_above_one("DeepSpeed", &tree, {"mp_world_size"});
}

std::optional<RankSign> find_megatron_sign(const Value& tree) {
  // Other trainers keep such arguments too, beside weights that they have gathered.
  if (member_of(&tree, "iteration") == nullptr && member_of(&tree, "checkpoint_version") == nullptr)
    return std::nullopt;
  return find_degree_above_one("Megatron", member_of(&tree, "args"),
                               {"tensor_model_parallel_size", "pipeline_model_parallel_size",
                                "expert_model_parallel_size", "model_parallel_size"},
                               name_the_folder);
}

/// The rows of a whole query matrix, if a params.json gives the size of a head, as Mistral's do. Else 0.
std::int64_t configured_query_rows(Catalog& catalog) try {
  const Source file = catalog.open_file("params.json");
  catalog.check_limit(Limit::header_bytes, file.size(), "its size");
  const Value params = read_json(file.read_all(), catalog.limit(Limit::objects));
  const auto small = [&](const char* key) { return std::clamp<std::int64_t>(integer_in(&params, key), 0, INT32_MAX); };
  return small("n_heads") * small("head_dim");
} catch (const Error& error) {
  if (error.code() == Errc::cancelled) throw;
  return 0;
}

/// In Meta's code the query matrix is square, and each of N ranks holds one Nth of its rows.
std::optional<RankSign> find_meta_sign(const FindShape& find_shape, Catalog& catalog) {
  constexpr std::string_view query_name = "layers.0.attention.wq.weight";
  const Shape* query = find_shape(query_name);
  if (query == nullptr || query->size() != 2) return std::nullopt;
  const std::uint64_t rows = query->front();
  const std::uint64_t width = query->back();
  if (rows == 0 || rows >= width || width % rows != 0) return std::nullopt;
  const Shape* norm = find_shape("layers.0.attention_norm.weight");
  if (norm == nullptr || *norm != Shape{width} || std::uint64_t(configured_query_rows(catalog)) == rows)
    return std::nullopt;
  return RankSign{"Meta", concat("the shape ", shape_text(*query), " of ", quote(query_name), " shows"),
                  name_the_folder};
}

std::optional<RankSign> find_sign_in_state(const Value& tree, const FindShape& find_shape, Catalog& catalog) {
  if (holds_distributed_tensor(tree)) {
    return RankSign{"DTensor", "its distributed tensors show",
                    "put the ranks' files in one folder, named alike with rank0, rank1 and so on, and open one of them "
                    "with --from dtensor, which joins them all"};
  }
  if (auto sign = find_deepspeed_sign(tree, find_shape)) return sign;
  if (auto sign = find_megatron_sign(tree)) return sign;
  return find_meta_sign(find_shape, catalog);
}

}  // namespace

std::function<void(const Value&, const FindShape&)> review_for(LoneRankCheck& check, Catalog& catalog) {
  if (!check.is_needed()) return {};
  return [&check, &catalog](const Value& tree, const FindShape& find_shape) {
    check.judge(find_sign_in_state(tree, find_shape, catalog));
  };
}

}  // namespace ferry::pieces
