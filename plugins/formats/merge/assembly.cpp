#include "assembly.hpp"

#include <cmath>

#include "models/files.hpp"
#include "models/layers.hpp"
#include "models/names.hpp"

namespace ferry::merge {
namespace {

constexpr const char* vocabularies_hint =
    "for vocabularies that differ, merge by a recipe with 'tokenizer_source: base' or 'tokenizer_source: union', or "
    "pass "
    "--unsafe-truncate-embeddings";

/// FNV-1a, whose values must never change: the same seed gives the same merge in every release.
std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : text) hash = (hash ^ std::uint8_t(byte)) * 0x100000001B3;
  return hash;
}

std::string number_text(double value) {
  constexpr int digits = 6;
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::general, digits).ptr};
}

}  // namespace

Assembly::Assembly(const Recipe& recipe, const InputModels& inputs, const Outline& outline,
                   const Vocabulary* vocabulary, Catalog& catalog)
    : recipe_(recipe),
      inputs_(inputs),
      vocabulary_(vocabulary),
      catalog_(catalog),
      token_keys_(keys_of_token_rows(inputs.front())),
      truncates_(catalog.flag_option("truncate-embeddings", false)),
      is_shorthand_(catalog.flag_option("shorthand", false)),
      seed_(catalog.number_option("random-seed", 0, 0, UINT64_MAX)) {
  for (const OutputTensor& tensor : outline.tensors) {
    if (!has_token_rows(tensor)) continue;
    for (const Ingredient& ingredient : tensor.ingredients) givers_of_tokens_.insert(ingredient.source->model);
  }
}

TensorInfo Assembly::info_of(const Ingredient& ingredient) const {
  TensorInfo info = with_tokens_first(inputs_[ingredient.source->model].checkpoint().tensor(ingredient.index));
  if (ingredient.stripe) info.shape = ingredient.stripe->shape;
  return info;
}

bool Assembly::is_base(const OutputTensor& tensor, const Ingredient& ingredient) const {
  return ingredient.source->model == tensor.slice->base;
}

bool Assembly::has_token_rows(const OutputTensor& tensor) const {
  const auto has_rows = [this](const Ingredient& one) {
    return !info_of(one).shape.empty() && info_of(one).byte_size > 0;
  };
  return token_keys_.contains(tensor.key) &&
         std::all_of(tensor.ingredients.begin(), tensor.ingredients.end(), has_rows);
}

std::set<std::uint64_t> Assembly::row_counts(const std::string& key) const {
  std::set<std::uint64_t> counts;
  for (const std::size_t model : givers_of_tokens_) {
    const auto index = inputs_[model].find(key);
    const ShapeView shape = index ? with_tokens_first(inputs_[model].checkpoint().tensor(*index)).shape : ShapeView{};
    if (!shape.empty()) counts.insert(shape[0]);
  }
  return counts;
}

/// Megatron keeps all layers' weights in one tensor, which will do only if each value is merged alone and alike.
void Assembly::check_stacked_layers(const OutputTensor& tensor, Mismatches& mismatches) const {
  constexpr std::array by_value{"linear", "task_arithmetic", "add_difference", "passthrough", "nearswap", "ram"};
  constexpr std::uint64_t most_layers = 1024;
  const Shape shape = shape_of(tensor);
  if (tensor.key.find("decoder.layers.") == std::string::npos || models::layer_of(tensor.key) || shape.size() < 2)
    return;
  const std::uint64_t count = std::min(shape[0], most_layers);
  const std::vector<double> first = values_of(tensor);
  const auto is_same = [](double one, double other) { return one == other || std::isnan(one); };
  bool is_alike = count < 2 || models::is_among(recipe_.method_name, by_value);
  OutputTensor later = tensor;
  for (std::uint64_t layer = 1; is_alike && layer < count; ++layer) {
    later.position = double(layer) / double(count - 1);
    is_alike = std::equal(first.begin(), first.end(), values_of(later).begin(), is_same);
  }
  if (is_alike) return;
  mismatches.add("this merge goes layer by layer, and all layers are stacked in", quote(tensor.name),
                 "name a folder with the model's config.json by --companions, so that the layers can be taken apart");
}

/// An inpainting model's first convolution takes a mask and an image after the usual channels. The name of its EMA
/// copy has no dots.
bool Assembly::has_extra_channels(const OutputTensor& tensor) const {
  return tensor.key.ends_with("input_blocks.0.0.weight") || tensor.key.ends_with("input_blocks00weight") ||
         tensor.key.ends_with("conv_in.weight");
}

Shape Assembly::shape_of(const OutputTensor& tensor) const {
  const ShapeView first = info_of(tensor.ingredients.front()).shape;
  Shape shape{first.begin(), first.end()};
  if (has_token_rows(tensor) && vocabulary_ != nullptr) shape[0] = vocabulary_->row_count();
  if (has_token_rows(tensor) && vocabulary_ == nullptr && truncates_) {
    for (const std::uint64_t count : row_counts(tensor.key)) shape[0] = std::min(shape[0], count);
  }
  for (const Ingredient& ingredient : tensor.ingredients) {
    const ShapeView other = info_of(ingredient).shape;
    if (has_extra_channels(tensor) && shape.size() == 4 && other.size() == 4) shape[1] = std::min(shape[1], other[1]);
  }
  return shape;
}

void Assembly::check(const OutputTensor& tensor, Mismatches& mismatches) const {
  for (const OutputTensor& stripe : tensor.stripes) check(stripe, mismatches);
  if (tensor.is_copied || !tensor.stripes.empty()) return;
  check_stacked_layers(tensor, mismatches);
  // Slices take the embedding from one model and the head from another.
  if (tensor.module->is_restacked && has_token_rows(tensor) && vocabulary_ == nullptr && !truncates_) {
    if (const std::set<std::uint64_t> counts = row_counts(tensor.key); counts.size() > 1) {
      mismatches.add("the first and last slices have other vocabularies:",
                     concat(quote(tensor.name), " has ", *counts.begin(), " or ", *counts.rbegin(), " rows"),
                     vocabularies_hint);
    }
  }
  const Ingredient& first = tensor.ingredients.front();
  const Shape shape = shape_of(tensor);
  for (const Ingredient& ingredient : tensor.ingredients) {
    const TensorInfo info = info_of(ingredient);
    const std::string label = quote(inputs_[ingredient.source->model].label());
    if (!is_castable(info.dtype)) {
      mismatches.add(label + " has weights that are no plain floats:",
                     concat(quote(info.name), " (", printable(info.dtype.name), ')'),
                     "convert such a model with --dtype first");
    }
    Shape fitted{info.shape.begin(), info.shape.end()};
    const bool is_of_tokens = has_token_rows(tensor);
    if (is_of_tokens && (vocabulary_ != nullptr || truncates_)) fitted[0] = shape[0];
    // Only the first model's further channels have a place in the result.
    if (has_extra_channels(tensor) && fitted.size() == 4 && shape.size() == 4 && fitted[1] <= info_of(first).shape[1])
      fitted[1] = shape[1];
    if (fitted == shape) continue;
    mismatches.add(concat(label, " has other shapes than ", quote(inputs_[first.source->model].label()), ':'),
                   concat(quote(info.name), ' ', shape_text(info.shape), " for ", shape_text(info_of(first).shape)),
                   is_of_tokens                 ? vocabularies_hint
                   : has_extra_channels(tensor) ? "name an inpainting model first"
                                                : "");
  }
  const std::vector<double> values = values_of(tensor);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (!std::isnan(values[at])) continue;
    const std::size_t count = values.size() / recipe_.method.parameter_count;
    const ferry_merge_parameter& parameter = recipe_.method.parameters[at / count];
    mismatches.add(
        concat("the parameter ", quote(parameter.name), " is not set for"), quote(tensor.name),
        is_shorthand_
            ? concat("pass --set ", parameter.name, "=VALUE")
            : "set it for every model under 'parameters'; after a list of filters, add a 'value' without one");
    break;
  }
}

std::vector<double> Assembly::values_of(const OutputTensor& tensor) const {
  std::vector<double> values;
  for (const ferry_merge_parameter& parameter : std::span{recipe_.method.parameters, recipe_.method.parameter_count}) {
    for (const Ingredient& ingredient : tensor.ingredients) {
      const FilteredName name = (parameter.flags & FERRY_PARAMETER_PER_MODEL) != 0
                                    ? FilteredName{info_of(ingredient).name, inputs_[ingredient.source->model]}
                                    : FilteredName{tensor.name, inputs_.front()};
      std::optional<double> value;
      for (const Parameters* level : {&ingredient.source->parameters, &tensor.slice->parameters,
                                      &tensor.module->parameters, &recipe_.parameters}) {
        const std::optional<double> found = level->find(parameter, name, tensor.position);
        if (!value) value = found;
      }
      if (!value && is_shorthand_ && view(parameter.name) == "weight") value = 1;
      const bool is_required = (parameter.flags & FERRY_PARAMETER_REQUIRED) != 0;
      if (!is_base(tensor, ingredient))
        values.push_back(value.value_or(is_required ? std::nan("") : parameter.fallback));
    }
  }
  return values;
}

/// The recipe's, or else the narrowest that holds the values of every input.
Dtype Assembly::dtype_of(const OutputTensor& tensor) const {
  Dtype type = info_of(tensor.ingredients.front()).dtype;
  for (const Ingredient& ingredient : tensor.ingredients) {
    const Dtype other = info_of(ingredient).dtype;
    if (other != type) type = other == dtype::f64 || type == dtype::f64 ? dtype::f64 : dtype::f32;
  }
  // transformers keeps such tensors in F32 in a model of 16 bits.
  const bool stays_wide =
      type == dtype::f32 && recipe_.dtype &&
      (models::is_sensitive_to_rounding(tensor.name) || inputs_.front().facts().keeps_f32(tensor.name, *recipe_.dtype));
  return stays_wide ? type : recipe_.dtype.value_or(type);
}

std::string Assembly::explanation(const OutputTensor& tensor, std::span<const double> values) const {
  const std::span parameters{recipe_.method.parameters, tensor.is_copied ? 0 : recipe_.method.parameter_count};
  const std::size_t count = parameters.empty() ? 0 : values.size() / parameters.size();
  const auto settings = [&](bool is_per_model, std::size_t model) {
    std::string text;
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      if (((parameters[at].flags & FERRY_PARAMETER_PER_MODEL) != 0) != is_per_model) continue;
      const double value = values[at * count + model];
      const bool is_switch = (parameters[at].flags & FERRY_PARAMETER_SWITCH) != 0;
      text += concat(text.empty() ? " (" : ", ", parameters[at].name, ' ',
                     is_switch ? (value != 0 ? "true" : "false") : number_text(value));
    }
    return text.empty() ? text : text + ')';
  };
  std::string text = concat(tensor.is_copied ? "a copy" : recipe_.method_name, settings(false, 0), " of ");
  std::size_t model = 0;
  for (const Ingredient& ingredient : tensor.ingredients) {
    const std::string_view name = info_of(ingredient).name;
    text += concat(&ingredient == &tensor.ingredients.front() ? "" : ", ", inputs_[ingredient.source->model].label(),
                   name == tensor.name ? "" : concat(':', name),
                   is_base(tensor, ingredient) ? " (base)" : settings(true, model++));
  }
  return text;
}

View Assembly::view_of(const OutputTensor& tensor, const Ingredient& ingredient, const Shape& shape) const {
  const std::size_t model = ingredient.source->model;
  View view = vocabulary_ != nullptr && has_token_rows(tensor)
                  ? vocabulary_->rows_of(tensor.key, model, tensor.slice->base, catalog_)
                  : View{catalog_, inputs_[model].checkpoint(), ingredient.index};
  if (view.shape().size() > shape.size()) view = view.reshape({view.shape().back()});
  if (const auto& stripe = ingredient.stripe)
    view = view.slice(stripe->axis, stripe->begin, stripe->shape[stripe->axis]);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape()[axis] != shape[axis]) view = view.slice(axis, 0, shape[axis]);
  }
  return view;
}

View Assembly::merged(const OutputTensor& tensor, std::span<const double> values) const {
  if (!tensor.stripes.empty()) {
    std::vector<View> parts;
    parts.reserve(tensor.stripes.size());
    for (const OutputTensor& stripe : tensor.stripes)
      parts.push_back(merged(stripe, values_of(stripe)).rounded_to(dtype_of(tensor)));
    return View::concatenate(parts, tensor.stripes.front().ingredients.front().stripe->axis);
  }
  const Shape shape = shape_of(tensor);
  const ferry_source* base = nullptr;
  std::vector<const ferry_source*> models;
  std::vector<const ferry_source*> as_bf16;
  std::vector<std::uint64_t> seeds;
  std::map<const ferry_source*, View> views;
  for (const Ingredient& ingredient : tensor.ingredients) {
    const View view = view_of(tensor, ingredient, shape);
    if (element_count(shape) == 0) return view;
    const ferry_source* floats = view.rounded_to(dtype::f32).bytes().handle();
    views.emplace(floats, view);
    if (view.dtype() == dtype::bf16 && !view.is_rounding())
      as_bf16.insert(is_base(tensor, ingredient) ? as_bf16.begin() : as_bf16.end(), view.bytes().handle());
    if (is_base(tensor, ingredient)) {
      base = floats;
    } else {
      models.push_back(floats);
      seeds.push_back(hash_of(concat(seed_, '\n', ingredient.source->model, '\n', tensor.name)));
    }
  }
  const ferry_merge_call call{sizeof call,
                              catalog_.host(),
                              catalog_.session_handle(),
                              catalog_.handle(),
                              to_c(tensor.name),
                              shape.size(),
                              shape.data(),
                              base,
                              models.size(),
                              models.data(),
                              seeds.data(),
                              values.data(),
                              as_bf16.size() == tensor.ingredients.size() ? as_bf16.data() : nullptr};
  const ferry_source* result = nullptr;
  ferry::check(recipe_.method.merge(recipe_.method_self, &call, &result));
  if (result == nullptr || catalog_.host()->source_size(result) != byte_size(dtype::f32, shape))
    throw Error(Errc::plugin,
                concat("the method ", quote(recipe_.method_name), " gave no F32 values of the tensor's size"));
  // An input that passes through keeps its own bytes, and need not go by way of F32.
  View whole = views.contains(result) ? views.at(result) : View{catalog_, dtype::f32, shape, {catalog_.host(), result}};

  const Ingredient& first = tensor.ingredients.front();
  const ShapeView full = info_of(first).shape;
  if (!has_extra_channels(tensor) || shape.size() != 4 || full[1] == shape[1]) return whole;
  const View further =
      View{catalog_, inputs_[first.source->model].checkpoint(), first.index}.slice(1, shape[1], full[1] - shape[1]);
  return View::concatenate({whole.rounded_to(dtype::f32), further.rounded_to(dtype::f32)}, 1);
}

View Assembly::result_of(const OutputTensor& tensor) const {
  const Ingredient& first = tensor.ingredients.front();
  const CheckpointView& model = inputs_[first.source->model].checkpoint();
  View view = tensor.is_copied ? View{catalog_, model, first.index} : merged(tensor, values_of(tensor));
  // It gets back the axis that `with_tokens_first` took.
  if (view.shape().size() < model.tensor(first.index).shape.size()) view = view.reshape({1, view.shape().front()});
  const bool is_rounded = is_castable(view.dtype()) && !models::is_recomputed_buffer(tensor.key);
  return is_rounded ? view.rounded_to(dtype_of(tensor)) : view;
}

void Assembly::add(const OutputTensor& tensor) {
  const Ingredient& first = tensor.ingredients.front();
  const std::vector<double> values = tensor.is_copied ? std::vector<double>{} : values_of(tensor);
  std::string identity =
      concat(tensor.is_copied, has_token_rows(tensor),
             std::string_view{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
  for (const Ingredient& ingredient : tensor.ingredients)
    identity += concat(' ', ingredient.source->model, ':', info_of(ingredient).tied_to.value_or(ingredient.index));
  if (tensor.module->is_restacked) identity += tensor.name;

  within_tensor(tensor.name, [&] {
    auto known = merged_from_.find(identity);
    if (known == merged_from_.end()) known = merged_from_.emplace(identity, result_of(tensor)).first;
    View view = known->second;
    // A layer that slices repeat must not count as tied, or it would be trained as one.
    if (tensor.module->is_restacked && !used_.insert({first.source->model, first.index}).second)
      view = View{catalog_, view.dtype(), view.shape(), view.bytes()};
    catalog_.explain(view.add_as(tensor.name, ""), explanation(tensor, values));
    if (has_token_rows(tensor) && !token_count_)
      token_count_ = with_tokens_first({tensor.name, view.dtype(), view.shape()}).shape[0];
  });
}

}  // namespace ferry::merge
