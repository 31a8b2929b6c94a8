// MLX's affine quantisation, as mlx-lm writes it.
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

struct MlxPacking {
  std::uint64_t bits;
  std::uint64_t group;

  bool fits(const Part& codes, const Part& scales) const {
    return checked_mul(codes.shape.back(), 32) == checked_mul(checked_mul(scales.shape.back(), group), bits);
  }
  friend bool operator==(const MlxPacking&, const MlxPacking&) = default;
};

MlxPacking mlx_packing_of(const Value& own, const Value& usual) {
  const auto setting = [&](std::string_view key) -> const Value& {
    return member(own.find(key) != nullptr ? own : usual, key);
  };
  if (const std::string& mode = setting("mode").text; !mode.empty() && mode != "affine")
    refuse("the mode " + quote(mode) + " is not known");
  const std::int64_t bits = setting("bits").as_integer();
  const std::int64_t group = setting("group_size").as_integer();
  if (bits < 2 || bits > 8 || group <= 0) refuse(concat("it has ", bits, " bits in groups of ", group));
  return {std::uint64_t(bits), std::uint64_t(group)};
}

class MlxSettings {
 public:
  explicit MlxSettings(const Component& component) : usual_(component.declared()) {
    for (std::size_t at = 0; at < usual_.entry_count(); ++at) {
      if (!usual_.value_at(at).is(Value::Kind::dict)) continue;
      const std::string& module = usual_.key_at(at).text;
      own_[module] = &usual_.value_at(at);
      if (!component.find(module + ".scales")) unmatched_.push_back(module);
    }
  }

  /// 4 bits in groups of 64 have the shapes of 8 bits in groups of 32, so only a module's name tells which it has.
  MlxPacking packing_of(std::string_view module, const Part& codes, const Part& scales) const {
    if (const auto own = own_.find(module); own != own_.end()) return mlx_packing_of(*own->second, usual_);
    const MlxPacking usual = mlx_packing_of(usual_, usual_);
    for (const std::string_view other : unmatched_) {
      const MlxPacking packing = mlx_packing_of(*own_.at(other), usual_);
      if (other.ends_with(concat('.', module)) || module.ends_with(concat('.', other))) return packing;
    }
    const auto could_be_meant = [&](std::string_view other) {
      const MlxPacking packing = mlx_packing_of(*own_.at(other), usual_);
      return packing != usual && packing.fits(codes, scales);
    };
    if (unmatched_.size() == own_.size() && std::any_of(unmatched_.begin(), unmatched_.end(), could_be_meant))
      refuse("the config has settings for modules of other names; dequantise first, and rename afterwards");
    return usual;
  }

 private:
  const Value& usual_;
  std::map<std::string_view, const Value*> own_;
  std::vector<std::string_view> unmatched_;
};

}  // namespace

void plan_mlx(Component& component) {
  const MlxSettings settings{component};
  component.for_each(".weight", [&](const Part& codes, const std::string& module) {
    if (codes.dtype != dtype::u32) return;
    const Part scales = component.require(module + ".scales");
    require_rank(codes, std::max<std::size_t>(codes.shape.size(), 2));
    require_rank(scales, codes.shape.size());
    const MlxPacking packing = settings.packing_of(module, codes, scales);
    const Part biases = component.require(module + ".biases");
    if (!packing.fits(codes, scales))
      malformed("its shapes do not fit ", packing.bits, " bits in groups of ", packing.group);
    Shape shape = codes.dimensions();
    shape.back() = scales.shape.back();
    for (const Part& part : {scales, biases}) require_form(part, shape, {dtype::f16, dtype::bf16, dtype::f32});
    shape.back() *= packing.group;
    const auto decode = [=](const Decoder& decoder) {
      return decoder.scaled(decoder.fields(decoder.stored(codes.index), shape, {unsigned(packing.bits)}),
                            {.grid = grid_of_groups(shape, packing.group),
                             .scales = decoder.floats(decoder.stored(scales.index)).bytes(),
                             .biases = decoder.floats(decoder.stored(biases.index)).bytes()});
    };
    component.expand({concat("MLX INT", packing.bits),
                      module + ".weight",
                      shape,
                      {codes.index, scales.index, biases.index},
                      decode});
  });
}

}  // namespace ferry::dequantise
