#include "megatron_writer.hpp"

#include "common/json_writer.hpp"
#include "ferry/names.hpp"
#include "megatron_files.hpp"
#include "torch/dump.hpp"

namespace ferry::megatron {
namespace {

constexpr std::string_view layer_prefix = "decoder.layers.";

bool has_layer_number(std::string_view name) {
  return name.starts_with(layer_prefix) && name.find_first_of("0123456789") == layer_prefix.size();
}

/// How many of a tensor's first axes count layers and experts.
std::size_t stacked_axes_of(const dcp::Entry& entry) {
  if (!entry.name.starts_with(layer_prefix)) return 0;
  const bool has_experts = entry.name.find(".experts.experts.linear_") != std::string::npos;
  return std::min<std::size_t>((has_layer_number(entry.name) ? 0 : 1) + (has_experts ? 1 : 0), entry.shape.size());
}

/// Adds to the leaves of a model those that megatron-core asks for, unless they are there.
class Completion {
 public:
  Completion(std::vector<dcp::Leaf>& leaves, const Session& session) : leaves_(leaves), session_(session) {
    for (const dcp::Leaf& leaf : leaves) names_.insert(leaf.entry.name);
  }

  /// Returns false if the name is taken. megatron-core wraps each such value in a list.
  bool add_value(std::string_view name, const Value& value) {
    if (!names_.emplace(name).second) return false;
    leaves_.push_back({{std::string{name}, {Value::string(name)}}, Value::list({value})});
    return true;
  }

  /// Before a mixture of experts, the local modules and Transformer Engine's ask for the norm under different names.
  void add_second_norm_name(dcp::Leaf leaf) {
    constexpr std::string_view fused = "mlp.linear_fc1.layer_norm_weight";
    if (!leaf.entry.name.ends_with(fused)) return;
    const std::string layer = leaf.entry.name.substr(0, leaf.entry.name.size() - fused.size());
    leaf.entry.name = layer + "pre_mlp_layernorm.weight";
    leaf.entry.keys = {Value::string(leaf.entry.name)};
    if (names_.contains(layer + "mlp.router.weight") && names_.insert(leaf.entry.name).second)
      leaves_.push_back(std::move(leaf));
  }

  /// Linear layers have an extra state, and with Transformer Engine so have norms and the attention. None means empty.
  void add_extra_states(const dcp::Leaf& leaf) {
    const std::string& name = leaf.entry.name;
    if (!matches_glob(name, "decoder.*.weight") || name.ends_with(".router.weight")) return;
    const std::string module = name.substr(0, name.rfind('.'));
    const Shape grid{leaf.entry.shape.begin(), leaf.entry.shape.begin() + std::ptrdiff_t(leaf.stacked_axes)};
    add_extra_state(module, grid);
    if (module.ends_with(".linear_qkv")) add_extra_state(module.substr(0, module.rfind('.')) + ".core_attention", grid);
  }

 private:
  /// One item for each layer and expert, such as "..._extra_state/shard_1.0_2.3" for [1, 0] of [2, 3].
  void add_extra_state(const std::string& module, Shape grid) {
    if (grid.empty()) grid = {1};
    const std::uint64_t count = element_count(grid);
    session_.check_limit(Limit::tensors, checked_add(leaves_.size(), count), "the number of items");
    const bool is_flat = grid.size() == 1;
    for (std::uint64_t at = 0; at < count; ++at) {
      const std::string place =
          is_flat ? concat(at, '_', count) : concat(at / grid[1], '.', at % grid[1], '_', grid[0], '.', grid[1]);
      add_value(concat(module, "._extra_state/shard_", place), {});
    }
  }

  std::vector<dcp::Leaf>& leaves_;
  const Session& session_;
  std::set<std::string> names_;
};

Value common_state(bool has_numbered_layers) {
  Value content = Value::dict();
  content.append("singleton_local_shards", Value::boolean(false));
  if (has_numbered_layers) content.append("non_homogeneous_layers", Value::boolean(true));
  Value state = Value::dict();
  state.append("checkpoint_version", Value::real(3.0));
  state.append("iteration", Value::integer(0));
  state.append("content_metadata", std::move(content));
  return state;
}

}  // namespace

void Writer::lay_out(Layout& layout) {
  if (layout.checkpoint().find("model.embedding.word_embeddings.weight")) {
    throw Error(Errc::unsupported,
                "the weights have the names of Megatron's rank files, which a torch_dist does not use",
                "convert them with --layout megatron");
  }
  std::vector<dcp::Leaf> leaves = dcp::flatten(layout);
  const bool has_numbered_layers = std::any_of(leaves.begin(), leaves.end(),
                                               [](const dcp::Leaf& leaf) { return has_layer_number(leaf.entry.name); });
  Completion completion{leaves, layout};
  // This also visits the leaves that it adds.
  for (std::size_t at = 0; at < leaves.size(); ++at) {  // NOLINT(modernize-loop-convert)
    if (!leaves[at].entry.dtype) continue;
    leaves[at].stacked_axes = stacked_axes_of(leaves[at].entry);
    const dcp::Leaf leaf = leaves[at];
    completion.add_second_norm_name(leaf);
    completion.add_extra_states(leaf);
  }
  const Value common = common_state(has_numbered_layers);
  const bool is_common_ours = completion.add_value(common_item, common);

  write(layout, leaves);
  layout.supersede(common_file);
  if (is_common_ours)
    append_item(layout, layout.create_file(common_file), torch::dump_value(layout, common).pickle, {});
  JsonWriter json;
  json.begin_object().member("sharded_backend", "torch_dist").member("sharded_backend_version", 1).end();
  layout.create_file(backend_file).append(json.take());
}

}  // namespace ferry::megatron
