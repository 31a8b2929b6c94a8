#include "save/plan.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t unassigned = SIZE_MAX;

}  // namespace

Plan::Plan(const Checkpoint& checkpoint, std::uint64_t max_part_bytes, std::uint32_t part_traits, Session& session)
    : part_of_(checkpoint.tensors().size(), unassigned) {
  if (part_of_.empty()) {
    parts_.emplace_back();
    return;
  }
  const ferry_plan_call call{
      sizeof(ferry_plan_call), session.context().host(), &session, this, &checkpoint, max_part_bytes, part_traits};
  for (const Extension* extension : session.context().registry.of_kind(ExtensionKind::planner)) {
    session.involve(*extension);
    within([&] { return "planner " + quote(extension->name); },
           [&] {
             const auto planner = extension->bind<ferry_planner>();
             check(planner.plan(planner.self, &call));
             if (parts_.empty()) return;
             if (const auto left = std::find(part_of_.begin(), part_of_.end(), unassigned); left != part_of_.end()) {
               throw Error(Errc::plugin,
                           "it left out tensor " + quote(checkpoint.tensor(std::size_t(left - part_of_.begin())).name));
             }
             if (std::any_of(parts_.begin(), parts_.end(), [](const auto& part) { return part.empty(); })) {
               throw Error(Errc::plugin, "it left a part empty");
             }
           });
    if (!parts_.empty()) return;
  }
  throw Error(Errc::unsupported, "no planner plugin would divide the tensors among files",
              "'ferry plugins' lists the planners");
}

void Plan::assign(std::size_t tensor, std::size_t part) {
  if (tensor >= part_of_.size() || part >= part_of_.size() || part_of_[tensor] != unassigned) {
    throw Error(Errc::plugin, concat("tensor ", tensor, " cannot go to part ", part,
                                     ": one does not exist, or it is assigned already"));
  }
  part_of_[tensor] = part;
  if (part >= parts_.size()) parts_.resize(part + 1);
  parts_[part].push_back(tensor);
}

}  // namespace ferry::core
