// When floats are asked for, quantised weights become F32, which the core then rounds once.
#include "ferry/plugin.hpp"

#include "ggml.hpp"
#include "models/files.hpp"
#include "models/quantised.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

void plan_components(const CheckpointView& input, Catalog& catalog, Changes& changes) {
  if (!models::may_be_quantised(input)) return;
  // A pipeline has no config of its own, and its tensors' names begin with their component's folder.
  const bool is_pipeline = std::any_of(models::pipeline_files.begin(), models::pipeline_files.end(),
                                       [&input](std::string_view file) { return input.companion(file).has_value(); });
  std::map<std::string, std::vector<std::size_t>> tensors_in;
  for (std::size_t index = 0; index < input.size(); ++index) {
    const std::string_view name = input.tensor(index).name;
    tensors_in[is_pipeline ? concat(name.substr(0, name.find_first_of(".@")), '/') : ""].push_back(index);
  }
  for (auto& [folder, tensors] : tensors_in) {
    Component component{input, folder, std::move(tensors), catalog, changes};
    plan_component(component);
  }
}

/// The type that most of the unquantised values have, which is the one that the model was saved from.
Dtype plain_dtype(const CheckpointView& input, const Changes& changes) {
  std::map<std::string_view, std::uint64_t> counts{{dtype::f32.name, 0}};
  for (std::size_t index = 0; index < input.size(); ++index) {
    const TensorInfo tensor = input.tensor(index);
    if (is_castable(tensor.dtype) && !changes.accounts_for(index))
      counts[tensor.dtype.name] += element_count(tensor.shape);
  }
  const auto is_rarer = [](const auto& one, const auto& other) { return one.second < other.second; };
  return *standard_dtype(std::max_element(counts.begin(), counts.end(), is_rarer)->first);
}

void add_tensors(const CheckpointView& input, const Changes& changes, const Dtype& type, Catalog& catalog) {
  const Decoder decoder{input, catalog};
  // Tied tensors stay tied by sharing a view.
  std::map<std::vector<std::size_t>, View> decoded_from;
  for (std::size_t index = 0; index < input.size(); ++index) {
    const auto planned = changes.expansions.find(index);
    if (planned == changes.expansions.end()) {
      if (!changes.dropped.contains(index)) catalog.copy_tensor(input, index);
      continue;
    }
    const Expansion& expansion = planned->second;
    const TensorInfo codes = input.tensor(index);
    std::size_t added = 0;
    if (codes.has_data && element_count(expansion.shape) > 0) {
      std::vector<std::size_t> firsts;
      firsts.reserve(expansion.inputs.size());
      for (const std::size_t read : expansion.inputs) firsts.push_back(input.tensor(read).tied_to.value_or(read));
      auto view = decoded_from.find(firsts);
      if (view == decoded_from.end())
        view = decoded_from.emplace(firsts, within_tensor(codes.name, [&] { return expansion.decode(decoder); })).first;
      added = view->second.rounded_to(type).add_as(expansion.name, codes.location);
    } else {
      added = catalog.add_tensor({expansion.name, type, expansion.shape, codes.location, codes.has_data});
    }
    catalog.derive(added, index, FERRY_ACTION_DEQUANTISED);
    catalog.explain(added, expansion.scheme);
  }
}

void tell(const Changes& changes, const Session& session) {
  std::set<std::string_view> schemes;
  for (const auto& [index, expansion] : changes.expansions) schemes.insert(expansion.scheme);
  std::string names;
  for (const std::string_view scheme : schemes) names += concat(names.empty() ? "" : ", ", scheme);
  session.note(concat("dequantised ", count_of(changes.expansions.size(), "tensor"), " from ", names));
}

class Dequantise final : public Transform {
 public:
  bool apply(const TransformInput& given, Catalog& catalog) const override {
    const CheckpointView& input = given.checkpoint;
    const auto choice = catalog.option(models::packed_option);
    if (choice == "keep" || (given.dtype.empty() && choice != "expand")) return false;
    Changes changes;
    plan_ggml(input, changes);
    const bool has_ggml_blocks = !changes.expansions.empty();
    plan_components(input, catalog, changes);

    const bool casts = !given.dtype.empty() && !given.only_dequantises;
    const Dtype type = casts || has_ggml_blocks ? dtype::f32 : plain_dtype(input, changes);
    const bool has_new_metadata =
        (casts || has_ggml_blocks) && update_ggml_metadata(input.metadata(), casts ? given.dtype : type.name, catalog);
    if (!has_new_metadata && changes.expansions.empty()) return false;
    add_tensors(input, changes, type, catalog);
    if (changes.expansions.empty()) return true;
    Value tree = input.tree();
    replace_torchao_objects(tree, changes, input);
    catalog.set_tree(tree);
    tell(changes, catalog);
    return true;
  }
};

}  // namespace
}  // namespace ferry::dequantise

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "dequantise",
                        .summary = "Expands quantised weights when floats are asked for",
                        .priority = 100,
                        .options = {{ferry::models::packed_option, "keep|expand",
                                     "Leave quantised weights as they are under --dtype, or dequantise them without it",
                                     FERRY_OPTION_WRITE},
                                    {"fp8-unscaled", "keep|cast",
                                     "What --dtype does with an FP8 tensor that has no scale", FERRY_OPTION_WRITE},
                                    {"fp8-block", "ROWSxCOLUMNS",
                                     "The weights that one FP8 scale covers, if no config says", FERRY_OPTION_WRITE}},
                        // It finds nothing to expand twice, but has metadata to keep true to each cast.
                        .flags = FERRY_EXTENSION_EACH_CAST},
                       std::make_shared<ferry::dequantise::Dequantise>());
}
