#include "request.hpp"

#include "ferry/spelling.hpp"
#include "ggml/encoders.hpp"

namespace ferry::quantise {
namespace {

constexpr std::array float_types{dtype::f32, dtype::f16, dtype::bf16};

std::string upper_case(std::string_view text) {
  std::string upper{text};
  for (char& letter : upper) letter = letter >= 'a' && letter <= 'z' ? char(letter - 'a' + 'A') : letter;
  return upper;
}

const Mix& mix_named(std::string_view typed) {
  const std::string name = upper_case(typed);
  std::vector<std::string_view> names;
  for (const Mix& mix : mixes()) {
    // llama-quantize takes "Q4_K" for "Q4_K_M" too.
    if (mix.name == name || mix.name == name + "_M") return mix;
    names.push_back(mix.name);
  }
  const bool is_float =
      std::any_of(float_types.begin(), float_types.end(), [&name](const Dtype& type) { return type.name == name; });
  throw Error(Errc::invalid_argument, "cannot quantise to " + quote(typed),
              is_float
                  ? concat("pass --dtype ", lower_case(name), " instead")
                  : concat("choose from ", quote_some(names, names.size()), " for GGUF, or 'fp8' and 'fp8-block'"));
}

Dtype type_named(std::string_view typed) {
  std::vector<Dtype> types{float_types.begin(), float_types.end()};
  for (const ggml::Encoder& encoder : ggml::encoders()) types.push_back(encoder.dtype);
  std::vector<std::string_view> names;
  for (const Dtype& type : types) {
    if (type.name == upper_case(typed)) return type;
    names.push_back(type.name);
  }
  throw Error(Errc::invalid_argument, "--quantize cannot give a tensor the type " + quote(typed),
              "choose from " + quote_some(names, names.size()));
}

}  // namespace

Request parse_request(std::string_view text) {
  Request request;
  for (const std::string_view item : split(text, ',')) {
    if (const std::size_t equals = item.rfind('='); equals != std::string_view::npos) {
      request.overrides.push_back({std::string{item.substr(0, equals)}, type_named(item.substr(equals + 1))});
      continue;
    }
    const Mix& mix = mix_named(item);
    if (request.mix != nullptr && request.mix != &mix) {
      throw Error(Errc::invalid_argument, concat("--quantize names both ", request.mix->name, " and ", mix.name),
                  "name one for the model, and others as GLOB=TYPE");
    }
    request.mix = &mix;
  }
  if (request.mix == nullptr && request.overrides.empty())
    throw Error(Errc::invalid_argument, "--quantize needs a type", "such as Q8_0 or Q4_K_M");
  return request;
}

}  // namespace ferry::quantise
