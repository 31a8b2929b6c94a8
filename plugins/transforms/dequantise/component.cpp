#include "component.hpp"

#include "models/files.hpp"
#include "models/names.hpp"
#include "models/python_json.hpp"
#include "models/quantised.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::uint64_t largest_description = 64 << 10;
constexpr const char* damage_hint = "the model is damaged or incomplete; open its whole folder, or fetch it again";

}  // namespace

void Changes::expand(Expansion expansion) {
  dropped.insert(expansion.inputs.begin() + 1, expansion.inputs.end());
  const std::size_t codes = expansion.inputs.front();
  expansions.emplace(codes, std::move(expansion));
}

Component::Component(const CheckpointView& input, std::string folder, std::vector<std::size_t> tensors,
                     Catalog& catalog, Changes& changes)
    : input_(input),
      folder_(std::move(folder)),
      tensors_(std::move(tensors)),
      catalog_(catalog),
      changes_(changes),
      config_(config::Config::of(input, concat(folder_, models::config_file), catalog)) {
  find_declaration();
}

void Component::find_declaration() {
  for (const config::Path& path : config_ ? models::quantisation_paths(*config_) : std::vector<config::Path>{}) {
    const Value& found = *config_->find(path);
    const bool is_of_mlx = path.back() == "quantization" && found.find("bits") != nullptr;
    const std::string method = is_of_mlx ? "mlx" : lower_case(member(found, "quant_method").text);
    if (found.items.empty() || !method_.empty()) continue;
    declared_ = found;
    method_ = method;
  }
  if (!method_.empty()) return;
  const auto adopt = [this](const Value& found, std::string_view implied) {
    if (!found.is(Value::Kind::dict)) return false;
    declared_ = found;
    method_ = found.find("quant_method") != nullptr ? lower_case(found.find("quant_method")->text) : implied;
    return true;
  };
  // Older versions of these quantisers write only a file of their own.
  if (adopt(read_file("quantize_config.json"), "gptq") || adopt(read_file("quant_config.json"), "awq")) return;
  if (adopt(member(read_file("hf_quant_config.json"), "quantization"), "modelopt")) return;
  adopt(member(read_file(models::params_file), "quantization"), "mistral");
}

Value Component::read_file(std::string_view name) const {
  const auto file = config::Config::of(input_, concat(folder_, name), catalog_);
  return file ? file->root() : Value{};
}

std::string Component::read_small(const Part& tensor) const {
  if (tensor.byte_size > largest_description) malformed(quote(tensor.name), " is too large for a description");
  const Source source = input_.tensor_source(tensor.index);
  source.verify();
  return source.read_all();
}

Value Component::read_json(const Part& bytes) const {
  return within([&] { return "in " + quote(bytes.name); },
                [&] { return config::parse_python_json(read_small(bytes), catalog_); });
}

std::vector<Part> Component::remaining(std::string_view ending) const {
  std::vector<Part> found;
  for (const std::size_t index : tensors_) {
    const TensorInfo tensor = input_.tensor(index);
    if (tensor.name.ends_with(ending) && !changes_.accounts_for(index)) found.push_back({tensor, index});
  }
  return found;
}

void Component::for_each(std::string_view ending, const std::function<void(const Part&, const std::string&)>& plan) {
  for (const Part& tensor : remaining(ending)) {
    if (changes_.accounts_for(tensor.index)) continue;
    within_tensor(tensor.name,
                  [&] { plan(tensor, std::string{tensor.name.substr(0, tensor.name.size() - ending.size())}); });
  }
}

std::vector<Part> Component::neighbours_of(const Part& tensor) {
  if (by_module_.empty()) {
    for (const std::size_t index : tensors_) by_module_.emplace(models::module_of(input_.tensor(index).name), index);
  }
  std::vector<Part> found;
  for (auto [entry, end] = by_module_.equal_range(models::module_of(tensor.name)); entry != end; ++entry) {
    if (entry->second != tensor.index && !changes_.accounts_for(entry->second))
      found.push_back({input_.tensor(entry->second), entry->second});
  }
  return found;
}

std::optional<Part> Component::find(std::string_view name) const {
  const auto index = input_.find(name);
  return index ? std::optional{Part{input_.tensor(*index), *index}} : std::nullopt;
}

Part Component::require(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  throw Error(Errc::malformed, concat("it needs ", quote(name), ", which is missing"), damage_hint);
}

void Component::expand(Expansion expansion) {
  catalog_.check_limit(Limit::rank, expansion.shape.size(), "its rank");
  for (const std::string& name : models::scale_names(expansion.name, models::ScaleRole::activation)) {
    if (const auto found = find(name)) drop(*found);
  }
  changes_.expand(std::move(expansion));
  has_expanded_ = true;
}

void Component::forget_quantising() {
  for (const std::string_view file : models::quantiser_files) catalog_.remove_companion(concat(folder_, file));
  if (config_ && models::remove_quantisation(*config_))
    catalog_.set_companion(concat(folder_, models::config_file), config_->bytes());
  auto params = config::Config::of(input_, concat(folder_, models::params_file), catalog_);
  if (params && models::remove_quantisation(*params))
    catalog_.set_companion(concat(folder_, models::params_file), params->bytes());
}

const Value& member(const Value& dict, std::string_view key) {
  static const Value nothing;
  const Value* found = dict.find(key);
  return found == nullptr ? nothing : *found;
}

bool is_set(const Value& value) { return value.bits != 0 || !value.text.empty() || !value.items.empty(); }

void refuse(std::string_view cause) {
  throw Error(Errc::unsupported, std::string{cause},
              "convert the unquantised model instead; -o packed=keep leaves the quantised weights as they are");
}

void require_form(const Part& tensor, const Shape& shape, std::initializer_list<Dtype> types) {
  if (tensor.dimensions() != shape) {
    throw Error(Errc::malformed,
                concat(quote(tensor.name), " is ", shape_text(tensor.shape), ", not ", shape_text(shape)), damage_hint);
  }
  if (types.size() == 0) return require_numbers(tensor);
  if (std::find(types.begin(), types.end(), tensor.dtype) == types.end())
    refuse(concat(quote(tensor.name), " is ", printable(tensor.dtype.name), ", not ", types.begin()->name));
}

void require_rank(const Part& tensor, std::size_t rank) {
  if (tensor.shape.size() == rank && element_count(tensor.shape) > 0) return;
  throw Error(Errc::malformed, concat(quote(tensor.name), " cannot have the shape ", shape_text(tensor.shape)),
              damage_hint);
}

void require_numbers(const Part& tensor) {
  if (!can_widen(tensor.dtype))
    refuse(
        concat("it is not known how ", quote(tensor.name), ", of ", printable(tensor.dtype.name), ", applies to it"));
}

}  // namespace ferry::dequantise
