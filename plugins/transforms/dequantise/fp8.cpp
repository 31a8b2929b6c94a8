#include "fp8.hpp"

#include "models/files.hpp"
#include "models/quantised.hpp"
#include "scaled.hpp"

namespace ferry::dequantise {
namespace {

using models::ScaleRole;

constexpr std::string_view comfy_marker = "scaled_fp8";
constexpr std::string_view comfy_metadata = "_quantization_metadata";

/// The tensors that go with a weight in this role.
std::vector<std::size_t> find_scales(const CheckpointView& input, std::string_view weight, ScaleRole role) {
  std::vector<std::size_t> found;
  for (const std::string& name : models::scale_names(weight, role)) {
    if (const auto index = input.find(name)) found.push_back(*index);
  }
  return found;
}

/// The scales of 4-bit weights are FP8 themselves.
bool is_fp8_weight(const TensorInfo& tensor) {
  const std::string_view name = tensor.name;
  return tensor.dtype.block_bytes == 1 && expander_for(tensor.dtype) != nullptr && !models::is_scale_name(name) &&
         !name.ends_with("scale") && !name.ends_with(comfy_marker);
}

bool is_packed_otherwise(const CheckpointView& input, const TensorInfo& tensor) {
  return models::is_packed_name(tensor.name) ||
         (models::is_among(tensor.dtype.name, std::array{"U8", "I8", "I32", "F4"}) &&
          !find_scales(input, tensor.name, ScaleRole::factor).empty());
}

BlockRules rules_in(const config::Config& config) {
  BlockRules rules;
  const auto is_size = [](const Value& value) { return value.is(Value::Kind::integer) && value.as_integer() > 0; };
  for (const config::Path& path : config.paths_to("group_size")) {
    const bool is_of_weights = path.size() > 1 && path[path.size() - 2] == "weights";
    if (is_of_weights && is_size(*config.find(path))) rules.sizes.push_back({1, config.find(path)->bits});
  }
  for (const std::string_view key : {"block_structure", "weight_block_size"}) {
    for (const config::Path& path : config.paths_to(key)) {
      const std::vector<Value>& size = config.find(path)->items;
      if (size.size() != 2 || !is_size(size[0]) || !is_size(size[1])) continue;
      rules.sizes.push_back({size[0].bits, size[1].bits});
      rules.is_required = key == "weight_block_size";
    }
  }
  return rules;
}

BlockRules rules_from(const std::string& text) {
  BlockSize size{};
  const char* end = text.data() + text.size();
  const char* middle = std::from_chars(text.data(), end, size[0]).ptr;
  if (middle == end || *middle != 'x' || std::from_chars(middle + 1, end, size[1]).ptr != end || size[0] == 0 ||
      size[1] == 0)
    throw Error(Errc::invalid_argument, concat("option 'fp8-block' is ", quote(text), ", not a size such as 128x128"));
  return {{size}};
}

/// The tensors that one config describes: all of them, or those of one component of a pipeline.
class Model {
 public:
  Model(const CheckpointView& input, std::string folder, Catalog& catalog, Changes& changes)
      : input_(input),
        folder_(std::move(folder)),
        catalog_(catalog),
        changes_(changes),
        config_(config::Config::of(input, concat(folder_, models::config_file), catalog)) {
    if (const auto given = catalog.option("fp8-block")) {
      rules_ = rules_from(std::string{*given});
    } else if (config_) {
      rules_ = rules_in(*config_);
    }
  }

  void dequantise(const std::vector<std::size_t>& tensors) {
    std::vector<std::size_t> unscaled;
    const std::size_t count_before = changes_.expansions.size();
    for (const std::size_t index : tensors) {
      const TensorInfo tensor = input_.tensor(index);
      if (is_fp8_weight(tensor) && !within_tensor(tensor.name, [&] { return plan_scaled(index, tensor); }))
        unscaled.push_back(index);
    }
    const bool casts_all = unscaled.empty() || plan_unscaled(unscaled, changes_.expansions.size() > count_before);
    if (changes_.expansions.size() == count_before) return;
    const auto is_packed = [this](std::size_t index) { return is_packed_otherwise(input_, input_.tensor(index)); };
    if (casts_all && std::none_of(tensors.begin(), tensors.end(), is_packed)) return forget_quantising(tensors);
    if (is_described()) {
      catalog_.warn(concat("some weights stay quantised, so ", folder_,
                           "config.json keeps its quantization_config; edit it to leave out the FP8 ones"));
    }
  }

 private:
  bool is_described() const {
    if (!config_) return false;
    const std::vector<config::Path> paths = models::quantisation_paths(*config_);
    return std::any_of(paths.begin(), paths.end(),
                       [this](const config::Path& path) { return !config_->find(path)->items.empty(); });
  }

  /// Returns whether the weight has a scale.
  bool plan_scaled(std::size_t index, const TensorInfo& weight) {
    const std::vector<std::size_t> found = find_scales(input_, weight.name, ScaleRole::factor);
    std::vector<std::size_t> unusable = find_scales(input_, weight.name, ScaleRole::other);
    if (found.size() > 1) unusable.push_back(found[1]);
    if (!found.empty() && scale_reader_for(input_.tensor(found[0]).dtype) == nullptr) unusable.push_back(found[0]);
    if (!unusable.empty()) {
      throw Error(Errc::unsupported,
                  concat("it is not known how ", quote(input_.tensor(unusable[0]).name), " applies to it"),
                  "leave out --dtype to keep it as it is");
    }
    if (found.empty()) return false;
    const TensorInfo scale = input_.tensor(found[0]);
    const ScaleGrid grid = weight.byte_size == 0 ? ScaleGrid{} : fit_scale(weight, scale, rules_, catalog_);
    changes_.expansions[index] = {{index, found[0]}, [weight, scale, grid](std::span<const Source> inputs) {
                                    return std::make_unique<Scaled>(inputs[0], weight.dtype, inputs[1], scale.dtype,
                                                                    grid);
                                  }};
    changes_.dropped.insert(found[0]);
    for (const std::size_t other : find_scales(input_, weight.name, ScaleRole::activation))
      changes_.dropped.insert(other);
    return true;
  }

  /// Returns whether they are cast.
  bool plan_unscaled(const std::vector<std::size_t>& unscaled, bool others_are_scaled) {
    std::vector<std::string_view> names;
    names.reserve(unscaled.size());
    for (const std::size_t index : unscaled) names.push_back(input_.tensor(index).name);
    const auto choice = catalog_.option("fp8-unscaled");
    if (!choice && (others_are_scaled || is_described())) {
      throw Error(Errc::unsupported, "no scale was found for the FP8 weights " + quote_some(names),
                  "open the whole model, since a scale may be in another shard; if they truly have none, pass -o "
                  "fp8-unscaled=cast");
    }
    if (!choice) {
      catalog_.warn(concat("FP8 tensors without scales were not cast: ", quote_some(names),
                           "; to take their values as they are, pass -o fp8-unscaled=cast"));
    }
    if (choice != "cast") return false;
    for (const std::size_t index : unscaled) {
      changes_.expansions[index] = {{index}, [weight = input_.tensor(index)](std::span<const Source> inputs) {
                                      return std::make_unique<Scaled>(inputs[0], weight.dtype, Source{}, dtype::f32,
                                                                      whole_grid(weight.shape));
                                    }};
    }
    return true;
  }

  void forget_quantising(const std::vector<std::size_t>& tensors) {
    for (const std::size_t index : tensors) {
      if (input_.tensor(index).name.ends_with(comfy_marker)) changes_.dropped.insert(index);
    }
    catalog_.remove_metadata(comfy_metadata);
    for (const std::string_view file : models::quantiser_files) catalog_.remove_companion(concat(folder_, file));
    if (config_ && models::remove_quantisation(*config_))
      catalog_.set_companion(concat(folder_, models::config_file), config_->bytes());
  }

  const CheckpointView& input_;
  std::string folder_;  // Empty, or with a slash.
  Catalog& catalog_;
  Changes& changes_;
  std::optional<config::Config> config_;
  BlockRules rules_;
};

}  // namespace

void plan_fp8(const CheckpointView& input, Catalog& catalog, Changes& changes) {
  std::size_t first = 0;
  while (first < input.size() && !is_fp8_weight(input.tensor(first))) ++first;
  if (first == input.size()) return;

  // A pipeline has no config of its own, and its tensors' names begin with their component's folder.
  const bool is_pipeline = std::any_of(models::pipeline_files.begin(), models::pipeline_files.end(),
                                       [&input](std::string_view file) { return input.companion(file).has_value(); });
  std::map<std::string, std::vector<std::size_t>> tensors_in;
  for (std::size_t index = 0; index < input.size(); ++index) {
    const std::string_view name = input.tensor(index).name;
    tensors_in[is_pipeline ? concat(name.substr(0, name.find_first_of(".@")), '/') : ""].push_back(index);
  }
  for (const auto& [folder, tensors] : tensors_in) Model{input, folder, catalog, changes}.dequantise(tensors);
}

}  // namespace ferry::dequantise
