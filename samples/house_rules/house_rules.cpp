// A pickle policy for a team whose checkpoints hold their training arguments, but never a whole model object.
// It has a manifest, so it is loaded only once a pickle is read.
#include "ferry/plugin.hpp"

namespace {

class HouseRules final : public ferry::Policy {
 public:
  ferry::Verdict judge(std::string_view module, std::string_view name) const override {
    if (module == "argparse" && name == "Namespace") return ferry::Verdict::allow;
    if (module.starts_with("torch.nn.modules.")) return ferry::Verdict::deny;
    // Any other answer would keep the built-in policy from denying what runs code.
    return ferry::Verdict::none;
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  plugin.add_policy({.name = "house-rules", .summary = "Allows training arguments, denies modules", .priority = 50},
                    std::make_shared<HouseRules>());
}
