// compressed-tensors, as llm-compressor writes it for vLLM.
#include "fp8_codes.hpp"
#include "models/files.hpp"
#include "models/quantised.hpp"
#include "schemes.hpp"

namespace ferry::dequantise {
namespace {

/// How one of the config's groups stores its weights. Which group a weight is in shows in its shapes, so the groups'
/// `targets` are not needed, and renaming does no harm.
struct Storage {
  std::uint64_t bits;
  BlockSize block;  ///< UINT64_MAX for all of an axis.
  bool is_symmetric;
};

constexpr std::uint64_t whole_axis = UINT64_MAX;

void require_known_format(const Value& owner) {
  constexpr std::array known{"pack-quantized",
                             "int-quantized",
                             "float-quantized",
                             "naive-quantized",
                             "nvfp4-pack-quantized",
                             "mxfp8-quantized",
                             "mixed-precision",
                             "dense",
                             ""};
  const std::string& format = member(owner, "format").text;
  if (!models::is_among(format, known)) refuse("the format " + quote(format) + " is not known");
}

template <class Visit>
void for_each_group(const Value& owner, const Visit& visit) {
  const Value& groups = member(owner, "config_groups");
  for (std::size_t at = 0; groups.is(Value::Kind::dict) && at < groups.entry_count(); ++at) visit(groups.value_at(at));
}

void require_plain_inference(const Value& settings) {
  for_each_group(member(settings, "transform_config"), [](const Value& group) {
    for (const Value& use : member(group, "apply").items) {
      const std::string& location = member(use, "location").text;
      if (location == "weight_input" || location == "weight_output") continue;
      refuse(concat("its transform_config rotates activations as the model runs (at ", quote(location),
                    "), so plain weights would be wrong"));
    }
  });
  const std::string& sparsity = member(member(settings, "sparsity_config"), "format").text;
  if (!sparsity.empty() && sparsity != "dense") refuse("the sparse format " + quote(sparsity) + " is not known");
}

Storage storage_of(const Value& weights) {
  const std::string& strategy = member(weights, "strategy").text;
  const std::int64_t group = member(weights, "group_size").as_integer();
  BlockSize block{whole_axis, whole_axis};
  if (strategy == "block") {
    const auto given = block_size_in(member(weights, "block_structure"));
    if (!given) refuse("the config asks for blocks, and has no block_structure");
    block = *given;
  } else if (group > 0) {
    block = {1, std::uint64_t(group)};
  } else if (strategy == "channel" || group == -1) {
    block = {1, whole_axis};
  } else if (!strategy.empty() && strategy != "tensor") {
    refuse("the strategy " + quote(strategy) + " is not known");
  }
  const Value* symmetric = weights.find("symmetric");
  return {weights.find("num_bits") == nullptr ? 8 : member(weights, "num_bits").bits, block,
          symmetric == nullptr || is_set(*symmetric)};
}

class Planner {
 public:
  explicit Planner(Component& component) : component_(component) {
    for_each_group(component.declared(), [this](const Value& group) {
      require_known_format(group);
      if (is_set(member(group, "weights"))) storages_.push_back(storage_of(member(group, "weights")));
    });
    if (const auto given = component.catalog().option("fp8-block")) storages_ = {{8, parse_block_size(*given), true}};
  }

  void plan_packed(const Part& packed, const std::string& weight) {
    const Part scale = component_.require(weight + "_scale");
    if (const auto global = component_.find(weight + "_global_scale"); global && packed.dtype == dtype::u8)
      return component_.expand(nvfp4("compressed-tensors NVFP4", weight, {packed, scale, *global, true}));
    require_form(packed, packed.dimensions(), {dtype::i32});
    require_rank(packed, 2);
    const Part described = component_.require(weight + "_shape");
    const Shape shape = read_shape(described);
    const auto fits = [&](const Storage& one) {
      return one.bits >= 1 && one.bits <= 8 &&
             packed.dimensions() == Shape{shape[0], runs_of(32, checked_mul(shape[1], one.bits))};
    };
    const Storage storage = choose(storages_.empty() ? implied_storages(shape, scale) : storages_, shape, scale, fits);
    const auto bits = unsigned(storage.bits);
    const Fields fields{bits, 1 << (bits - 1)};
    expand({concat("compressed-tensors INT", bits),
            weight,
            shape,
            {packed.index, described.index},
            [=](const Decoder& decoder) { return decoder.fields(decoder.stored(packed.index), shape, fields); }},
           scale, storage);
  }

  void plan_unpacked(const Part& codes, const std::string& weight) {
    const Part scale = component_.require(weight + "_scale");
    const Shape shape = codes.dimensions();
    require_rank(codes, 2);
    const Storage storage = choose(storages_, shape, scale, [](const Storage& /*any*/) { return true; });
    expand({is_fp8(codes.dtype) ? "compressed-tensors FP8" : concat("compressed-tensors INT", storage.bits),
            weight,
            shape,
            {codes.index},
            [=](const Decoder& decoder) { return decoder.floats(decoder.stored(codes.index)); }},
           scale, storage);
  }

  bool has_storages() const { return !storages_.empty(); }

 private:
  Shape read_shape(const Part& described) const {
    require_form(described, {2}, {dtype::i64, dtype::i32});
    const std::string bytes = component_.read_small(described);
    const auto size_at = [&](std::size_t axis) -> std::int64_t {
      return described.dtype == dtype::i64 ? load_le<std::int64_t>(&bytes[8 * axis])
                                           : load_le<std::int32_t>(&bytes[4 * axis]);
    };
    if (size_at(0) <= 0 || size_at(1) <= 0) malformed(quote(described.name), " holds no shape");
    return {std::uint64_t(size_at(0)), std::uint64_t(size_at(1))};
  }

  /// Without a config, only groups that divide the rows are certain.
  std::vector<Storage> implied_storages(const Shape& shape, const Part& scale) const {
    std::vector<Storage> all;
    const std::uint64_t groups = scale.shape.size() == 2 ? scale.shape[1] : 0;
    for (std::uint64_t bits = 1; bits <= 8 && groups > 0 && shape[1] % groups == 0; ++bits)
      all.push_back({bits, {1, shape[1] / groups}, true});
    return all;
  }

  static ScaleGrid grid_of(const Storage& storage, const Shape& shape) {
    return {{shape[0], std::min(shape[0], storage.block[0])}, {shape[1], std::min(shape[1], storage.block[1])}};
  }

  template <class Test>
  static Storage choose(const std::vector<Storage>& storages, const Shape& shape, const Part& scale, const Test& test) {
    std::optional<Storage> chosen;
    for (const Storage& one : storages) {
      const ScaleGrid grid = grid_of(one, shape);
      Shape counts = scale.dimensions();
      if (counts.size() < 2) counts.resize(2, 1);
      if (!test(one) || counts != Shape{grid[0].scale_count(), grid[1].scale_count()}) continue;
      const auto is_alike = [&](const ScaleGrid& other) {
        return other[0].block == grid[0].block && other[1].block == grid[1].block;
      };
      if (chosen && (chosen->bits != one.bits || !is_alike(grid_of(*chosen, shape))))
        refuse("its shapes fit several of the config's groups");
      if (!chosen || one.is_symmetric) chosen = one;
    }
    if (chosen) return *chosen;
    throw Error(Errc::malformed,
                concat("with the shape ", shape_text(shape), " and the scale ", quote(scale.name), ' ',
                       shape_text(scale.shape), ", it does not fit the bits, groups or blocks of the config"),
                "the model is damaged, or the config is another's; fetch both again");
  }

  /// `codes` gives the integers or floats, and gets the scale, zero point and groups added.
  void expand(Expansion codes, const Part& scale, const Storage& storage) {
    const Shape shape = codes.shape;
    const ScaleGrid grid = grid_of(storage, shape);
    const Shape counts{grid[0].scale_count(), grid[1].scale_count()};
    const auto zero = storage.is_symmetric ? component_.find(codes.name + "_zero_point")
                                           : component_.require(codes.name + "_zero_point");
    const auto groups = component_.find(codes.name + "_g_idx");
    const auto bits = unsigned(storage.bits);
    const bool is_zero_packed = zero && zero->dtype == dtype::i32;
    require_numbers(scale);
    if (is_zero_packed) require_form(*zero, {runs_of(32, counts[0] * bits), counts[1]}, {dtype::i32});
    if (zero && !is_zero_packed) require_form(*zero, scale.dimensions());
    if (groups) require_form(*groups, {shape[1]}, {dtype::i32});
    for (const std::optional<Part>& part : {std::optional{scale}, zero, groups}) {
      if (part) codes.inputs.push_back(part->index);
    }
    codes.decode = [=, decode = codes.decode](const Decoder& decoder) {
      Scaling scaling{grid, decoder.scale_floats(decoder.stored(scale.index)).bytes()};
      if (is_zero_packed) {
        // They are packed down each column.
        const View turned = decoder.fields(decoder.transposed(decoder.stored(zero->index)), {counts[1], counts[0]},
                                           {bits, 1 << (bits - 1)});
        scaling.zeros = decoder.transposed(turned).bytes();
      } else if (zero) {
        scaling.zeros = decoder.floats(decoder.stored(zero->index)).bytes();
      }
      if (groups) scaling.groups = decoder.stored(groups->index).bytes();
      return decoder.scaled(decode(decoder), std::move(scaling));
    };
    component_.expand(std::move(codes));
  }

  Component& component_;
  std::vector<Storage> storages_;
};

}  // namespace

void plan_compressed_tensors(Component& component) {
  const Value& settings = component.declared();
  const std::vector<Part> tensors = component.remaining();
  if (std::all_of(tensors.begin(), tensors.end(), [](const Part& one) { return is_castable(one.dtype); })) return;
  if (!component.method().empty()) require_known_format(settings);
  require_plain_inference(settings);
  Planner planner{component};
  component.for_each("weight_packed", [&](const Part& packed, const std::string& module) {
    planner.plan_packed(packed, module + "weight");
  });
  if (!planner.has_storages() || settings.items.empty()) return;
  component.for_each("", [&](const Part& codes, const std::string& name) {
    const bool is_integer = codes.dtype == dtype::i8 && name.ends_with("weight");
    // FP8 without a scale is left to the scheme that has an option for it.
    if (is_integer || (models::is_fp8_weight(codes) && component.find(name + "_scale")))
      planner.plan_unpacked(codes, name);
  });
}

}  // namespace ferry::dequantise
