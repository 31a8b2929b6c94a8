// GPTQ and AWQ, which share their names and their formula, and pack along other axes.
#include "models/files.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

/// The first of these keys that is set, in lower case.
std::string word_in(const Value& settings, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (is_set(member(settings, key))) return lower_case(member(settings, key).text);
  }
  return {};
}

/// The config's size if that gives so many groups. GPTQ's `dynamic` can give single modules another.
std::uint64_t group_size(const Value& settings, std::uint64_t inputs, const Part& scales) {
  const std::int64_t stated =
      member(settings, settings.find("q_group_size") != nullptr ? "q_group_size" : "group_size").as_integer();
  const std::uint64_t size = stated > 0 ? std::uint64_t(stated) : inputs;
  const std::uint64_t groups = scales.shape[0];
  if (runs_of(size, inputs) != groups && is_set(member(settings, "dynamic")) && inputs % groups == 0)
    return inputs / groups;
  require_form(scales, {runs_of(size, inputs), scales.shape[1]});
  return size;
}

/// Returns whether the zero points are stored one too small, as in the format's first version.
bool check_gptq_settings(const Value& settings, const Session& session) {
  if (is_set(member(settings, "rotation"))) {
    refuse(
        "the model was quantised with a rotation, which needs a Hadamard transform as it runs, so plain weights would "
        "be wrong");
  }
  const std::string format =
      is_set(member(settings, "is_marlin_format")) ? "marlin" : word_in(settings, {"checkpoint_format", "format"});
  if (!models::is_among(format, std::array{"gptq", "gptq_v2", ""}))
    refuse("the format " + quote(format) + " is not known");
  if (format == "gptq_v2") return false;
  const std::vector<Value>& quantisers = member(member(settings, "meta"), "quantizer").items;
  const auto is_careful = [](const Value& one) { return one.text.starts_with("gptqmodel"); };
  if (settings.find("sym") != nullptr && !is_set(member(settings, "sym")) &&
      std::none_of(quantisers.begin(), quantisers.end(), is_careful)) {
    session.warn(
        "AutoGPTQ damages zero points of 0 as it saves an asymmetric model; they are read as GPTQModel reads them");
  }
  return true;
}

/// [groups, outputs]. GPTQModel takes 1 off each field by one subtraction from the whole word, so a zero point of 0
/// borrows from its neighbour. Fields of 3 bits straddle words, and wrap round each by itself.
View gptq_zeros(const Decoder& decoder, const Part& zeros, const Shape& shape, unsigned bits, bool are_one_less) {
  const View stored = decoder.stored(zeros.index);
  if (!are_one_less) return decoder.fields(stored, shape, {bits});
  if (bits == 3) return decoder.fields(stored, shape, {.bits = bits, .table = {1, 2, 3, 4, 5, 6, 7, 0}});
  return decoder.fields(decoder.added_to_words(stored, UINT32_MAX / ((1U << bits) - 1)), shape, {bits});
}

void plan_gptq_module(Component& component, const Part& codes, const std::string& module, bool are_zeros_one_less) {
  const Part scales = component.require(module + "scales");
  const Part zeros = component.require(module + "qzeros");
  const auto groups = component.find(module + "g_idx");
  for (const Part& matrix : {codes, scales, zeros}) require_rank(matrix, 2);
  const std::uint64_t outputs = scales.shape[1];
  require_form(codes, {codes.shape[0], outputs}, {dtype::i32});
  // Modules may differ in their bits, so the shapes tell.
  const std::uint64_t bits = zeros.shape[1] * 32 / outputs;
  if (bits < 2 || (bits > 4 && bits != 8))
    refuse(concat("its shapes give ", bits, " bits, and only 2, 3, 4 and 8 are known"));
  require_form(zeros, {scales.shape[0], runs_of(32, outputs * bits)}, {dtype::i32});
  const std::uint64_t inputs = codes.shape[0] * 32 / bits;
  if (groups) require_form(*groups, {inputs}, {dtype::i32});
  if (!groups && is_set(member(component.declared(), "desc_act"))) component.require(module + "g_idx");

  const Shape shape{outputs, inputs};
  const ScaleGrid grid = grid_of_groups(shape, group_size(component.declared(), inputs, scales));
  std::vector<std::size_t> parts{codes.index, scales.index, zeros.index};
  if (groups) parts.push_back(groups->index);
  const auto decode = [=](const Decoder& decoder) {
    const View zero_values = gptq_zeros(decoder, zeros, scales.dimensions(), unsigned(bits), are_zeros_one_less);
    return decoder.scaled(decoder.fields(decoder.transposed(decoder.stored(codes.index)), shape, {unsigned(bits)}),
                          {.grid = grid,
                           .scales = decoder.floats(decoder.transposed(decoder.stored(scales.index))).bytes(),
                           .zeros = decoder.transposed(zero_values).bytes(),
                           .groups = groups ? decoder.stored(groups->index).bytes() : Source{}});
  };
  component.expand({concat("GPTQ INT", bits), module + "weight", shape, parts, decode});
}

void plan_awq_module(Component& component, const Part& codes, const std::string& module) {
  const Part scales = component.require(module + "scales");
  const Part zeros = component.require(module + "qzeros");
  for (const Part& matrix : {codes, scales}) require_rank(matrix, 2);
  const Shape shape{checked_mul(codes.shape[1], 8), codes.shape[0]};
  require_form(codes, codes.dimensions(), {dtype::i32});
  require_form(scales, {scales.shape[0], shape[0]});
  require_form(zeros, {scales.shape[0], codes.shape[1]}, {dtype::i32});
  const ScaleGrid grid = grid_of_groups(shape, group_size(component.declared(), shape[1], scales));
  const auto decode = [=](const Decoder& decoder) {
    // A word's nibbles, from the lowest, hold the outputs 0, 2, 4, 6, 1, 3, 5 and 7.
    const auto unpacked = [&decoder](const Part& words) {
      return decoder.nibble_rows(decoder.transposed(decoder.stored(words.index)), {0, 4, 1, 5, 2, 6, 3, 7},
                                 plain_nibbles);
    };
    return decoder.scaled(unpacked(codes),
                          {grid, decoder.floats(decoder.transposed(decoder.stored(scales.index))).bytes(),
                           decoder.gathered(unpacked(zeros)).bytes()});
  };
  component.expand({"AWQ INT4", module + "weight", shape, {codes.index, scales.index, zeros.index}, decode});
}

}  // namespace

void plan_gptq(Component& component) {
  if (component.remaining("qweight").empty()) return;
  const bool are_zeros_one_less = check_gptq_settings(component.declared(), component.catalog());
  component.for_each("qweight", [&](const Part& codes, const std::string& module) {
    plan_gptq_module(component, codes, module, are_zeros_one_less);
  });
}

void plan_awq(Component& component) {
  component.for_each("qweight", [&](const Part& codes, const std::string& module) {
    const Value& settings = component.declared();
    const std::string version = word_in(settings, {"version", "checkpoint_format", "format"});
    if (!version.empty() && version != "gemm") refuse("the version " + quote(version) + " is not known");
    const Value& bits = member(settings, settings.find("w_bit") != nullptr ? "w_bit" : "bits");
    if (is_set(bits) && bits.bits != 4) refuse(concat("it has ", bits.as_integer(), " bits, and only 4 are known"));
    if (is_set(member(settings, "rotation"))) refuse("the model was quantised with a rotation");
    plan_awq_module(component, codes, module);
  });
}

}  // namespace ferry::dequantise
