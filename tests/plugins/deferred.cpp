// A policy with a manifest. It says when it is loaded, so that a test can see that this waits for first use.
#include <cstdio>

#include "ferry/plugin.hpp"

namespace {

class DenyNamespace final : public ferry::Policy {
 public:
  ferry::Verdict judge(std::string_view module, std::string_view /*name*/) const override {
    return module == "argparse" ? ferry::Verdict::deny : ferry::Verdict::none;
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  (void)std::fputs("the deferred plugin was loaded\n", stderr);
  plugin.add_policy({.name = "no-argparse"}, std::make_shared<DenyNamespace>());
}
