// torch's own quantised tensors, as its formats give them: integers beside F64 scales and I64 zero points.
#include "schemes.hpp"

namespace ferry::dequantise {

void plan_torch(Component& component) {
  component.for_each("_zero_point", [&](const Part& zero, const std::string& weight) {
    const std::optional<Part> codes = component.find(weight);
    const std::optional<Part> scale = component.find(weight + "_scale");
    if (!codes || !scale || scale->dtype != dtype::f64 || zero.dtype != dtype::i64) return;
    if (codes->dtype != dtype::i8 && codes->dtype != dtype::u8 && codes->dtype != dtype::i32) return;
    require_form(zero, scale->dimensions(), {dtype::i64});
    const ScaleGrid grid = fit_scale(*codes, *scale, {.may_guess = false}, component.catalog());
    const std::vector<std::size_t> inputs{codes->index, scale->index, zero.index};
    const auto decode = [inputs, grid](const Decoder& decoder) {
      return decoder.scaled(decoder.whole_numbers(decoder.stored(inputs[0])),
                            {grid, decoder.floats(decoder.stored(inputs[1])).bytes(),
                             decoder.whole_numbers(decoder.stored(inputs[2])).bytes()});
    };
    component.expand({"torch's integers", weight, codes->dimensions(), inputs, decode});
  });
}

}  // namespace ferry::dequantise
