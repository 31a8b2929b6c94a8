// Cuts each tensor among ranks as torch.chunk does, which is how a DTensor is sharded.
#include "ferry/plugin.hpp"

namespace ferry {
namespace {

constexpr std::uint64_t most_ranks = 1 << 20;

struct Rule {
  std::string_view glob;
  std::optional<std::int64_t> axis;  ///< Empty keeps the tensor whole.
  bool has_matched = false;
};

std::vector<Rule> parse_rules(std::string_view text) {
  std::vector<Rule> rules;
  for (const std::string_view rule : split(text, ',')) {
    const std::size_t equals = rule.rfind('=');
    const std::string_view value = rule.substr(equals + 1);
    const auto axis = parse_number<std::int64_t>(value);
    if (equals == std::string_view::npos || (!axis && lower_case(value) != "none"))
      throw Error(Errc::invalid_argument, concat("the split rule ", quote(rule), " is not GLOB=AXIS"),
                  "write it as '*.o_proj.weight=1' or '*norm*=none'");
    rules.push_back({rule.substr(0, equals), axis});
  }
  return rules;
}

std::optional<std::size_t> axis_for(const TensorInfo& tensor, std::vector<Rule>& rules) {
  const auto rule =
      std::find_if(rules.begin(), rules.end(), [&](const Rule& one) { return matches_glob(tensor.name, one.glob); });
  if (rule != rules.end()) rule->has_matched = true;
  const std::optional<std::int64_t> axis = rule == rules.end() ? 0 : rule->axis;
  if (!axis || tensor.shape.empty() || tensor.byte_size == 0) return std::nullopt;
  const auto rank = std::int64_t(tensor.shape.size());
  if (*axis < -rank || *axis >= rank) {
    throw Error(Errc::invalid_argument,
                concat("tensor ", quote(tensor.name), " of shape ", shape_text(tensor.shape), " has no axis ", *axis),
                "put a rule for it before " + quote(rule->glob));
  }
  // Where blocks run on from one row into the next, no cut leaves them whole.
  if (tensor.shape.back() % tensor.dtype.block_elements != 0) return std::nullopt;
  return std::size_t(*axis < 0 ? *axis + rank : *axis);
}

class ByRank final : public Planner {
 public:
  void plan(Plan& plan) const override {
    if (!plan.option("ranks")) {
      if (plan.option("split")) throw Error(Errc::invalid_argument, "a split needs a number of ranks", "add --ranks N");
      return;
    }
    if (plan.max_part_bytes() != 0) plan.warn("the shard size does not apply: each rank gets one file");
    std::vector<std::uint64_t> load(plan.number_option("ranks", 1, 1, most_ranks));
    std::vector<Rule> rules = parse_rules(plan.option("split").value_or(""));
    const CheckpointView checkpoint = plan.checkpoint();
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      const TensorInfo tensor = checkpoint.tensor(index);
      // The last ranks get a part even if nothing is left for them. Scalars alone make no plan of pieces.
      if (!tensor.shape.empty()) plan.name_part(load.size() - 1, "");
      if (const auto axis = axis_for(tensor, rules)) {
        cut(plan, index, tensor, *axis, load);
        continue;
      }
      const auto lightest = std::min_element(load.begin(), load.end());
      *lightest += tensor.byte_size;
      plan.assign({index, Shape(tensor.shape.size()), tensor.shape}, std::size_t(lightest - load.begin()));
    }
    for (const Rule& rule : rules) {
      if (!rule.has_matched)
        throw Error(Errc::invalid_argument, concat("the split rule ", quote(rule.glob), " decides no tensor"),
                    "'ferry inspect' lists the names; the first rule that matches wins");
    }
  }

 private:
  static void cut(Plan& plan, std::size_t index, const TensorInfo& tensor, std::size_t axis,
                  std::vector<std::uint64_t>& load) {
    const std::uint64_t length = tensor.shape[axis];
    const std::uint64_t grain = axis + 1 == tensor.shape.size() ? tensor.dtype.block_elements : 1;
    const std::uint64_t step = (length / grain + load.size() - 1) / load.size() * grain;
    Shape origin(tensor.shape.size());
    Shape extent{tensor.shape.begin(), tensor.shape.end()};
    for (std::size_t rank = 0; origin[axis] < length; ++rank, origin[axis] += step) {
      extent[axis] = std::min(step, length - origin[axis]);
      load[rank] += byte_size(tensor.dtype, extent);
      plan.assign({index, origin, extent}, rank);
    }
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_planner({.name = "by-rank",
                      .summary = "Cuts each tensor among ranks",
                      .priority = 190,
                      .options = {{"ranks", "N", "Cut the tensors among this many ranks (--ranks)", FERRY_OPTION_WRITE},
                                  {"split", "GLOB=AXIS,...", "The axis to cut along, or 'none'; 0 by default (--split)",
                                   FERRY_OPTION_WRITE}}},
                     std::make_shared<ferry::ByRank>());
}
