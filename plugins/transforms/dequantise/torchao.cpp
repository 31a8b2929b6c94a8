// torchao's Float8Tensor and Int8Tensor: pickled as objects, or flattened into safetensors.
#include "ferry/tree.hpp"
#include "fp8_codes.hpp"
#include "models/names.hpp"
#include "models/python_json.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

bool is_of_torchao(const Value& node) {
  return node.is(Value::Kind::object) && node.text.starts_with("torchao.") && holds_tensors(node);
}

void require_known_type(std::string_view type) {
  if (type != "Float8Tensor" && type != "Int8Tensor") refuse("the type " + quote(type) + " is not known");
}

/// `block_sizes` has one for each axis, or is null where the file no longer says.
void plan_torchao_weight(Component& component, const std::string& name, const Part& codes, const Part& scale,
                         const std::optional<Part>& zero, const Value& block_sizes) {
  if (!is_fp8(codes.dtype)) require_form(codes, codes.dimensions(), {dtype::i8});
  ScaleGrid grid;
  if (block_sizes.items.empty()) {
    grid = fit_scale(codes, scale, {.may_guess = false}, component.catalog());
  } else {
    if (block_sizes.items.size() != codes.shape.size()) malformed("its block_size does not fit its shape");
    Shape counts;
    for (const Value& size : block_sizes.items) {
      if (size.as_integer() <= 0) malformed("its block_size has ", size.as_integer());
      grid.push_back({codes.shape[grid.size()], size.bits});
      counts.push_back(grid.back().scale_count());
    }
    if (element_count(counts) != 1 || element_count(scale.shape) != 1) require_form(scale, counts);
  }
  component.expand(scaled_codes(is_fp8(codes.dtype) ? "torchao FP8" : "torchao INT8", name, codes, scale, zero, grid));
}

/// By the name of each object's codes. Fails for an object of another type.
void find_objects(const Value& node, std::map<std::string, const Value*>& objects) {
  if (!is_of_torchao(node)) {
    for (const Value& item : node.items) find_objects(item, objects);
    return;
  }
  require_known_type(models::leaf_of(node.text));
  objects[member(node.state(), "qdata").text] = &node;
}

void drop_scales_of_input(Component& component, const std::string& stem) {
  for (const char* leaf : {"act_quant_scale", "act_quant_zero_point"}) {
    if (const auto found = component.find(stem + leaf)) component.drop(*found);
  }
}

}  // namespace

void plan_torchao(Component& component) {
  const Value tree = component.input().tree();
  std::map<std::string, const Value*> objects;
  find_objects(tree, objects);
  const Value metadata = component.input().metadata();
  component.for_each("qdata", [&](const Part& codes, const std::string& stem) {
    // "m.weight.qdata" in a pickle, and "m._weight_qdata" in safetensors.
    const std::string_view leaf = models::leaf_of(stem);
    const bool is_flat = leaf.size() > 2 && leaf.starts_with('_') && leaf.ends_with('_');
    if (!is_flat && !stem.ends_with('.')) return;
    const std::string name =
        is_flat ? concat(models::module_of(stem), leaf.substr(1, leaf.size() - 2)) : stem.substr(0, stem.size() - 1);
    Value settings;
    if (const auto object = objects.find(std::string{codes.name}); object != objects.end()) {
      settings = object->second->state();
    } else if (const Value* text = metadata.find(name)) {
      const Value described = config::parse_python_json(text->text, component.catalog());
      require_known_type(member(described, "_type").text);
      settings = member(described, "_data");
    } else if (!is_fp8(codes.dtype)) {
      // Int4Tensor has the same names and dtypes as Int8Tensor.
      refuse("nothing says of which type it is; dequantise the original file, and rename afterwards");
    }
    plan_torchao_weight(component, name, codes, component.require(stem + "scale"), component.find(stem + "zero_point"),
                        member(settings, "block_size"));
    drop_scales_of_input(component, stem);
  });
  if (!component.has_expanded() || metadata.find("tensor_names") == nullptr) return;
  // The header lists every tensor with its type, and torchao would look for the codes.
  for (const Value& name : config::parse_python_json(metadata.find("tensor_names")->text, component.catalog()).items)
    component.catalog().remove_metadata(name.text);
  component.catalog().remove_metadata("tensor_names");
}

void replace_torchao_objects(Value& tree, const Changes& changes, const CheckpointView& input) {
  if (!is_of_torchao(tree)) {
    for (Value& item : tree.items) replace_torchao_objects(item, changes, input);
    return;
  }
  const auto codes = input.find(member(tree.state(), "qdata").text);
  if (codes && changes.expansions.contains(*codes)) tree = Value::tensor(changes.expansions.at(*codes).name);
}

}  // namespace ferry::dequantise
