#include "model_config.hpp"

#include <array>

#include "folder.hpp"
#include "quantisation.hpp"
#include "tie_flag.hpp"

namespace ferry::index {
namespace {

using models::quantisation_key;

constexpr std::array float_types{dtype::bf16, dtype::f16, dtype::f32, dtype::f64};
constexpr std::array<std::string_view, 4> float_names{"bfloat16", "float16", "float32", "float64"};

/// float_types.size() for any other.
std::size_t float_index(const Dtype& type) {
  return std::size_t(std::find(float_types.begin(), float_types.end(), type) - float_types.begin());
}

bool names_a_float(const Value& value) { return value.text.find("float") != std::string::npos; }

/// Other objects, such as a quantiser's, may have a dtype that means something else.
bool is_of_a_model(const config::Config& settings, config::Path path) {
  if (path.size() == 1) return true;
  if (path.front() == quantisation_key || path[path.size() - 2] == quantisation_key) return false;
  path.back() = "model_type";
  return path[path.size() - 2].ends_with("config") || settings.find(path) != nullptr;
}

bool follow_dtype(config::Config& settings, std::string_view type) {
  bool has_changed = false;
  for (const char* key : {"dtype", "torch_dtype"}) {
    for (const config::Path& path : settings.paths_to(key)) {
      const Value& old = *settings.find(path);
      if (old.text == type || !names_a_float(old) || !is_of_a_model(settings, path)) continue;
      settings.set(path, Value::string(type));
      has_changed = true;
    }
  }
  return has_changed;
}

bool is_dequantised(const Tensors& tensors) {
  bool has_computed = false;
  for (const HeldTensor& tensor : tensors) {
    const TensorInfo info = tensor.info();
    if (info.shape.size() >= 2 && float_index(info.dtype) == float_types.size()) return false;
    has_computed = has_computed || info.is_computed;
  }
  return has_computed;
}

/// A default load casts the weights to the config's dtype, which an unchanged model may well mean.
void fit_dtype(config::Config& settings, std::string_view config_path, const Tensors& tensors, const Session& session) {
  const auto [type, is_changed] = main_dtype(tensors);
  if (is_changed && follow_dtype(settings, type))
    session.note(concat("set the dtype in ", quote(config_path), " to ", type));
  const Value* stated = settings.find({settings.find({"dtype"}) != nullptr ? "dtype" : "torch_dtype"});
  if (type.empty() || stated == nullptr || stated->text == type || !names_a_float(*stated)) return;
  session.note(concat("most weights are ", type, ", but ", quote(config_path), " has loaders cast them to ",
                      quote(stated->text)));
}

}  // namespace

bool is_plain_float(const Dtype& type) { return float_index(type) != float_types.size(); }

MainDtype main_dtype(const Tensors& tensors) {
  std::array<std::uint64_t, float_types.size()> elements{};
  bool is_changed = false;
  for (const HeldTensor& tensor : tensors) {
    const TensorInfo info = tensor.info();
    if (float_index(info.dtype) == float_types.size()) continue;
    elements.at(float_index(info.dtype)) += element_count(info.shape);
    is_changed = is_changed || info.is_cast || info.is_computed;
  }
  const auto most = std::size_t(std::max_element(elements.begin(), elements.end()) - elements.begin());
  return elements.at(most) == 0 ? MainDtype{} : MainDtype{float_names.at(most), is_changed};
}

void fit_config(config::Config& settings, std::string_view config_path, const Tensors& tensors, std::string_view entry,
                const Session& session) {
  fit_dtype(settings, config_path, tensors, session);
  if (is_dequantised(tensors) && models::remove_quantisation(settings))
    session.note(concat("removed '", quantisation_key, "' from ", quote(config_path)));
  // The new weights have the name that transformers looks for by itself.
  if (const Value* named = settings.find({named_weights_key});
      named != nullptr && named->is(Value::Kind::string) && named->text != entry) {
    session.note(
        concat("removed 'transformers_weights' from ", quote(config_path), ", as it named ", quote(named->text)));
    settings.remove({named_weights_key});
  }
  if (auto broken = find_broken_tie(settings, config_path, tensors)) {
    if (broken->mended) settings = std::move(*broken->mended);
    session.warn(broken->text +
                 (broken->mended ? "; it is false in the new folder" : "; it stays, as other names need it"));
  }
}

std::optional<std::string> encoding_fault(const config::Config& settings, std::string_view config_path) {
  if (settings.encoding() == TextEncoding::utf8) return std::nullopt;
  return quote(config_path) + " starts with a byte order mark, which transformers refuses; save it as plain UTF-8";
}

}  // namespace ferry::index
