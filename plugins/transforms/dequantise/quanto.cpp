// optimum-quanto's types of 8 bits.
#include "models/names.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {

void plan_quanto(Component& component) {
  bool has_any = false;
  component.for_each("._data", [&](const Part& codes, const std::string& weight) {
    if (weight.ends_with("._data")) refuse("weights of 2 or 4 bits are saved without their shape");
    if (is_castable(codes.dtype) || codes.byte_size == 0) return;
    if (codes.dtype == dtype::u8) refuse("U8 is no type of its codes");
    const Part scale = component.require(weight + "._scale");
    component.expand(scaled_codes(codes.dtype == dtype::i8 ? "quanto INT8" : "quanto FP8", weight, codes, scale, {},
                                  fit_scale(codes, scale, {.may_guess = false}, component.catalog())));
    has_any = true;
  });
  // Its norms have scales for their activations too.
  for (const Part& tensor : has_any ? component.remaining("put_scale") : std::vector<Part>{}) {
    const std::string_view leaf = models::leaf_of(tensor.name);
    if (leaf == "input_scale" || leaf == "output_scale") component.drop(tensor);
  }
}

}  // namespace ferry::dequantise
