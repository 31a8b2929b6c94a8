// ComfyUI's files, which say of each layer how it is stored: in a tensor beside it, or in the header.
#include "models/python_json.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::string_view header_key = "_quantization_metadata";
constexpr std::uint64_t mxfp8_block = 32;

/// A layer whose sizes are no multiple of the block is padded, and its own shape is not recorded. Only a bias shows it.
void require_unpadded(const Component& component, const std::string& module, const Expansion& expansion) {
  const auto bias = component.find(module + "bias");
  if (bias && element_count(bias->shape) != expansion.shape[0]) refuse("it is padded, and the file does not say how");
}

Expansion mxfp8(const Part& weight, const Part& scale) {
  require_rank(weight, 2);
  require_form(weight, weight.dimensions(), {dtype::f8_e4m3});
  const Shape shape = weight.dimensions();
  const std::uint64_t groups = runs_of(mxfp8_block, shape[1]);
  require_swizzled(scale, shape[0], groups);
  require_form(scale, scale.dimensions(), {dtype::u8, dtype::f8_e8m0});
  return {"ComfyUI MXFP8", std::string{weight.name}, shape, {weight.index, scale.index}, [=](const Decoder& decoder) {
            return decoder.scaled(decoder.floats(decoder.stored(weight.index)),
                                  {grid_of_groups(shape, mxfp8_block),
                                   decoder.scale_floats(unswizzled(decoder, scale, shape[0], groups)).bytes()});
          }};
}

void plan_layer(Component& component, const std::string& module, const Value& settings) {
  if (is_set(member(settings, "convrot")) || is_set(member(member(settings, "params"), "convrot")))
    refuse("its weights are stored rotated (convrot)");
  const std::string name = module + "weight";
  const Part weight = component.require(name);
  const std::string& format = member(settings, "format").text;
  if (format == "float8_e4m3fn" || format == "float8_e5m2") {
    require_form(weight, weight.dimensions(), {format == "float8_e5m2" ? dtype::f8_e5m2 : dtype::f8_e4m3});
    const Part scale = component.require(name + "_scale");
    return component.expand(scaled_codes("ComfyUI FP8", name, weight, scale, {},
                                         fit_scale(weight, scale, {.may_guess = false}, component.catalog())));
  }
  if (format != "mxfp8" && format != "nvfp4") refuse("the format " + quote(format) + " is not known");
  const Part scale = component.require(name + "_scale");
  Expansion expansion =
      format == "mxfp8"
          ? mxfp8(weight, scale)
          : nvfp4("ComfyUI NVFP4", name, {weight, scale, component.require(name + "_scale_2"), false, true, true});
  require_unpadded(component, module, expansion);
  component.expand(std::move(expansion));
}

/// The header's names may lack a prefix of the file's, or have one that was stripped.
class HeaderLayers {
 public:
  explicit HeaderLayers(Value layers) : layers_(std::move(layers)) {
    for (std::size_t at = 0; layers_.is(Value::Kind::dict) && at < layers_.entry_count(); ++at) {
      const std::string_view name = layers_.key_at(at).text;
      whole_[name] = &layers_.value_at(at);
      for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1))
        endings_.try_emplace(name.substr(dot + 1), &layers_.value_at(at));
    }
  }

  const Value* find(std::string_view module) const {
    for (std::string_view rest = module; !rest.empty();
         rest.remove_prefix(std::min(rest.find('.'), rest.size() - 1) + 1)) {
      if (const auto found = whole_.find(rest); found != whole_.end()) return found->second;
    }
    const auto found = endings_.find(module);
    return found == endings_.end() ? nullptr : found->second;
  }

 private:
  Value layers_;
  std::map<std::string_view, const Value*> whole_;
  std::map<std::string_view, const Value*> endings_;
};

}  // namespace

void plan_comfy(Component& component) {
  component.for_each("comfy_quant", [&](const Part& marker, const std::string& module) {
    plan_layer(component, module, component.read_json(marker));
  });
  const Value metadata = component.input().metadata();
  const Value* header = metadata.find(header_key);
  if (header == nullptr) return;
  const HeaderLayers layers{member(config::parse_python_json(header->text, component.catalog()), "layers")};
  component.for_each(".weight", [&](const Part& weight, const std::string& module) {
    if (is_castable(weight.dtype)) return;
    if (const Value* settings = layers.find(module)) return plan_layer(component, module + '.', *settings);
    // Swizzled scales have the shape of plain ones.
    const auto scale = component.find(module + ".weight_scale");
    if (scale && element_count(scale->shape) > 1) refuse("the header does not say how it is stored; was it renamed?");
  });
  component.catalog().remove_metadata(header_key);
}

}  // namespace ferry::dequantise
