// The one header that a merge method in C++ includes. merge_method.h has the rules.
#pragma once

#include "ferry/merge_method.h"
#include "ferry/plugin.hpp"
#include "ferry/tiled.hpp"

namespace ferry {

struct MergeRules {
  std::uint32_t base = FERRY_BASE_AS_MODEL;
  std::vector<ferry_merge_parameter> parameters = {};
  std::size_t least_models = 1;
  std::size_t most_models = 0;  ///< 0 means any number.
};

/// One tensor to merge. A copy stays valid as long as the merged checkpoint.
struct MergeInput {
  std::string name;
  Shape shape;
  std::optional<Floats> base;
  std::vector<Floats> models;
  std::vector<std::uint64_t> seeds;
  std::span<const ferry_merge_parameter> parameters;
  std::vector<double> values;
  /// The same values in the order of `sources`, if all of them are BF16. Otherwise empty.
  std::vector<Source> as_bf16 = {};

  std::uint64_t count() const { return element_count(shape); }

  /// Of one of the method's own parameters. `model` matters only if it has FERRY_PARAMETER_PER_MODEL.
  double value(std::string_view parameter, std::size_t model = 0) const {
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].name == parameter) return values[index * models.size() + model];
    }
    throw Error(Errc::plugin, "the method does not declare the parameter " + quote(parameter));
  }

  /// For Tiled::inputs.
  std::vector<Source> sources() const {
    std::vector<Source> all;
    if (base) all.push_back(base->source());
    for (const Floats& model : models) all.push_back(model.source());
    return all;
  }
};

class MergeMethod {
 public:
  virtual ~MergeMethod() = default;
  /// The merged values as dense F32: usually `compute_tiles(catalog, dtype::f32, input.count(), ...)`.
  virtual Source merge(const MergeInput& input, Catalog& catalog) const = 0;
};

namespace detail {

struct RegisteredMethod {
  MergeRules rules;
  std::shared_ptr<MergeMethod> method;

  MergeInput input_of(const ferry_merge_call& call) const {
    MergeInput input{std::string{view(call.name)},
                     {call.shape, call.shape + call.rank},
                     {},
                     {},
                     {call.seeds, call.seeds + call.model_count},
                     rules.parameters,
                     {call.values, call.values + rules.parameters.size() * call.model_count}};
    if (call.base != nullptr) input.base.emplace(Source{call.host, call.base});
    for (const ferry_source* model : std::span{call.models, call.model_count})
      input.models.emplace_back(Source{call.host, model});
    for (std::size_t at = 0; call.as_bf16 != nullptr && at < call.model_count + (input.base ? 1 : 0); ++at)
      input.as_bf16.emplace_back(call.host, call.as_bf16[at]);
    return input;
  }
};

}  // namespace detail

inline void add_merge_method(Plugin& plugin, About about, MergeRules rules, std::shared_ptr<MergeMethod> method) {
  auto registered = std::make_shared<detail::RegisteredMethod>();
  *registered = {std::move(rules), std::move(method)};
  const auto merge = [](void* self, const ferry_merge_call* call, const ferry_source** merged) {
    return guard([&] {
      const auto& own = detail::as<detail::RegisteredMethod>(self);
      Catalog catalog{call->host, call->session, call->catalog};
      *merged = own.method->merge(own.input_of(*call), catalog).handle();
    });
  };
  const MergeRules& kept = registered->rules;
  const ferry_merge_method table{
      sizeof table,           kept.base, kept.least_models, kept.most_models, kept.parameters.data(),
      kept.parameters.size(), merge};
  plugin.add("merge-method", std::move(about), table, std::move(registered));
}

}  // namespace ferry
