// Transforms that a test writes as a function.
#pragma once

#include "ferry/transform.hpp"
#include "support/library.hpp"

namespace ferry::test {

using TransformFunction = std::function<void(const TransformInput&, Catalog&)>;

/// Adds a transform that runs on request and always applies.
inline void add_transform(Context& context, About about, TransformFunction function) {
  struct FromFunction final : Transform {
    explicit FromFunction(TransformFunction given) : describe(std::move(given)) {}
    bool apply(const TransformInput& input, Catalog& catalog) const override {
      describe(input, catalog);
      return true;
    }
    TransformFunction describe;
  };
  about.flags |= FERRY_EXTENSION_ON_REQUEST;
  Plugin plugin;
  plugin.add_transform(std::move(about), std::make_shared<FromFunction>(std::move(function)));
  context.add_plugin(std::move(plugin));
}

}  // namespace ferry::test
