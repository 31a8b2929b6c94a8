// No memory at all: a tensor here is only its shape and dtype.
#include "ferry/plugin.hpp"

namespace ferry {
namespace {

class Meta final : public Location {
 public:
  std::string tag(const void* data) const override { return data == nullptr ? "meta" : ""; }

  std::optional<Memory> restore(std::string_view tag, const Source& /*bytes*/) const override {
    return tag == "meta" ? std::optional{Memory{}} : std::nullopt;
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_location({.name = "meta", .summary = "Shapes without data", .priority = 110},
                      std::make_shared<ferry::Meta>());
}
