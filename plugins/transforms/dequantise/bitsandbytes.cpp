// bitsandbytes: NF4 and FP4, whose tensors describe themselves, and int8.
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

std::uint64_t size_in(const Value& state, std::string_view key) {
  const Value& size = state.require(key, Value::Kind::integer);
  if (size.as_integer() <= 0) malformed("its ", key, " is ", size.as_integer());
  return size.bits;
}

/// With double quantisation, the scales are bytes that have a table, scales and an offset of their own.
std::function<View(const Decoder&)> plan_absmax(const Component& component, const std::string& weight,
                                                const Value& state, std::uint64_t count,
                                                std::vector<std::size_t>& inputs) {
  const Part absmax = component.require(weight + ".absmax");
  inputs.push_back(absmax.index);
  if (state.find("nested_blocksize") == nullptr) {
    require_form(absmax, {count}, {dtype::f32, dtype::f16, dtype::bf16});
    return [absmax](const Decoder& decoder) { return decoder.floats(decoder.stored(absmax.index)); };
  }
  const std::uint64_t block = size_in(state, "nested_blocksize");
  const auto offset = float(state.require("nested_offset", Value::Kind::real).as_real());
  const Part table = component.require(weight + ".nested_quant_map");
  const Part scales = component.require(weight + ".nested_absmax");
  require_form(absmax, {count}, {dtype::u8});
  require_form(table, {256}, {dtype::f32});
  require_form(scales, {runs_of(block, count)}, {dtype::f32});
  inputs.insert(inputs.end(), {table.index, scales.index});
  return [=](const Decoder& decoder) {
    const View codes = decoder.fields(decoder.stored(absmax.index), {count},
                                      {.bits = 8, .stored_table = decoder.stored(table.index).bytes()});
    return decoder.scaled(codes, {.grid = {{count, block}},
                                  .scales = decoder.stored(scales.index).bytes(),
                                  .biases = decoder.constant(scales.dimensions(), offset).bytes()});
  };
}

void plan_four_bits(Component& component, const Part& description, const std::string& weight, const char* scheme) {
  const Value state = component.read_json(description);
  Shape shape;
  for (const Value& size : state.require("shape", Value::Kind::list).items) {
    if (!size.is(Value::Kind::integer) || size.as_integer() < 0) malformed("its shape is no list of sizes");
    shape.push_back(size.bits);
  }
  const std::uint64_t count = element_count(shape);
  const std::uint64_t block = size_in(state, "blocksize");
  const Part codes = component.require(weight);
  if (codes.byte_size != runs_of(2, count))
    malformed(quote(weight), " has ", codes.byte_size, " bytes, which is not half of ", shape_text(shape));
  const Part table = component.require(weight + ".quant_map");
  require_form(table, {16}, {dtype::f32});

  std::vector<std::size_t> inputs{codes.index, description.index, table.index};
  const auto absmax = plan_absmax(component, weight, state, runs_of(block, count), inputs);
  // Blocks run on from one row to the next.
  component.expand({scheme, weight, shape, inputs, [=](const Decoder& decoder) {
                      const Fields nibbles{
                          .bits = 4, .is_high_first = true, .stored_table = decoder.stored(table.index).bytes()};
                      const View values = decoder.fields(decoder.stored(codes.index), {count}, nibbles);
                      return decoder.scaled(values, {{{count, block}}, absmax(decoder).bytes()}).reshape(shape);
                    }});
}

void plan_eight_bits(Component& component, const Part& scale, const std::string& module) {
  const Part codes = component.require(module + "weight");
  require_rank(codes, 2);
  require_form(codes, codes.dimensions(), {dtype::i8});
  require_form(scale, {codes.shape[0]});
  std::vector<std::size_t> inputs{codes.index, scale.index};
  if (const auto format = component.find(module + "weight_format")) {
    if (component.read_small(*format).find_first_not_of('\0') != std::string::npos)
      refuse("its codes are in the order of one kind of GPU, as its weight_format says");
    inputs.push_back(format->index);
  }
  const Shape shape = codes.dimensions();
  component.expand({"bitsandbytes int8", module + "weight", shape, inputs, [=](const Decoder& decoder) {
                      const View products = decoder.scaled(
                          decoder.floats(decoder.stored(codes.index)),
                          {grid_of_groups(shape, shape[1]), decoder.floats(decoder.stored(scale.index)).bytes()});
                      return decoder.scaled(products, {whole_grid(shape), decoder.constant({1}, 1.0F / 127).bytes()});
                    }});
}

}  // namespace

void plan_bitsandbytes(Component& component) {
  component.for_each(".quant_state.bitsandbytes__nf4", [&](const Part& description, const std::string& weight) {
    plan_four_bits(component, description, weight, "bitsandbytes NF4");
  });
  component.for_each(".quant_state.bitsandbytes__fp4", [&](const Part& description, const std::string& weight) {
    plan_four_bits(component, description, weight, "bitsandbytes FP4");
  });
  component.for_each("SCB", [&](const Part& scale, const std::string& module) {
    if (module.empty() || module.ends_with('.')) plan_eight_bits(component, scale, module);
  });
  if (component.method().empty()) return;
  component.for_each("weight", [](const Part& codes, const std::string& /*module*/) {
    if (codes.dtype == dtype::i8 || codes.dtype == dtype::u8) malformed("its scales are missing");
  });
}

}  // namespace ferry::dequantise
