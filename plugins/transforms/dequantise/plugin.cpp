// When a dtype is asked for, ggml's blocks and scaled FP8 weights become F32, which the core then casts.
#include "ferry/plugin.hpp"

#include "fp8.hpp"
#include "ggml.hpp"

namespace ferry::dequantise {
namespace {

void add_tensors(const CheckpointView& input, const Changes& changes, Catalog& catalog) {
  // Tied tensors stay tied by sharing a source.
  std::map<std::vector<std::size_t>, Source> expanded_from;
  for (std::size_t index = 0; index < input.size(); ++index) {
    const auto planned = changes.expansions.find(index);
    if (planned == changes.expansions.end()) {
      if (!changes.dropped.contains(index)) catalog.copy_tensor(input, index);
      continue;
    }
    const TensorInfo tensor = input.tensor(index);
    const std::size_t added =
        catalog.add_tensor({tensor.name, dtype::f32, tensor.shape, tensor.location, tensor.has_data});
    catalog.derive(added, index, FERRY_ACTION_DEQUANTISED);
    if (!tensor.has_data || tensor.byte_size == 0) continue;
    std::vector<std::size_t> firsts;
    for (const std::size_t read : planned->second.inputs) firsts.push_back(input.tensor(read).tied_to.value_or(read));
    Source& floats = expanded_from[firsts];
    if (!floats) {
      std::vector<Source> sources;
      sources.reserve(firsts.size());
      for (const std::size_t read : firsts) sources.push_back(input.tensor_source(read));
      floats = compute_tiles(catalog, dtype::f32, element_count(tensor.shape), planned->second.make(sources));
    }
    catalog.add_chunk(added, {floats});
  }
}

class Dequantise final : public Transform {
 public:
  bool apply(const TransformInput& given, Catalog& catalog) const override {
    const CheckpointView& input = given.checkpoint;
    if (given.dtype.empty()) return false;
    Changes changes;
    plan_ggml(input, changes);
    plan_fp8(input, catalog, changes);
    if (!update_ggml_metadata(input.metadata(), given.dtype, catalog) && changes.expansions.empty()) return false;
    add_tensors(input, changes, catalog);
    if (!changes.expansions.empty()) catalog.note("dequantised " + count_of(changes.expansions.size(), "tensor"));
    return true;
  }
};

}  // namespace
}  // namespace ferry::dequantise

FERRY_PLUGIN(plugin) {
  plugin.add_transform({.name = "dequantise",
                        .summary = "Expands ggml's blocks and scaled FP8 weights when a dtype is asked for",
                        .priority = 100,
                        .options = {{"fp8-unscaled", "keep|cast",
                                     "What --dtype does with an FP8 tensor that has no scale", FERRY_OPTION_WRITE},
                                    {"fp8-block", "ROWSxCOLUMNS",
                                     "The weights that one FP8 scale covers, if no config says", FERRY_OPTION_WRITE}},
                        // It finds nothing to expand twice, but has metadata to keep true to each cast.
                        .flags = FERRY_EXTENSION_EACH_CAST},
                       std::make_shared<ferry::dequantise::Dequantise>());
}
