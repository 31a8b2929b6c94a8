#include "save/plan.hpp"

#include "model/coverage.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t unassigned = SIZE_MAX;
constexpr std::size_t uncut = SIZE_MAX;
constexpr std::size_t most_ranks = 1 << 20;

}  // namespace

Plan::Plan(const Checkpoint& checkpoint)
    : checkpoint_(&checkpoint), part_of_(checkpoint.tensors().size(), unassigned) {}

Plan Plan::by_planners(const Checkpoint& checkpoint, const PlanRequest& request, Session& session) {
  Plan plan{checkpoint};
  if (checkpoint.tensors().empty()) {
    plan.conclude();
    return plan;
  }
  const ferry_plan_call call{sizeof(ferry_plan_call), session.context().host(), &session, &plan, &checkpoint,
                             request.max_part_bytes,  request.part_traits};
  for (const Extension* extension : session.context().registry.of_kind(ExtensionKind::planner)) {
    session.involve(*extension);
    within([&] { return "planner " + quote(extension->name); },
           [&] {
             const auto planner = extension->bind<ferry_planner>();
             check(planner.plan(planner.self, &call));
             if (plan.parts_.empty()) return;
             plan.conclude();
             const auto is_empty = [](const Part& part) { return part.pieces.empty(); };
             if (!plan.is_cut_ && std::any_of(plan.parts_.begin(), plan.parts_.end(), is_empty))
               throw Error(Errc::plugin, "it left a part empty");
           });
    if (!plan.parts_.empty()) return plan;
  }
  throw Error(Errc::unsupported, "no planner plugin would divide the tensors among files",
              "'ferry plugins' lists the planners");
}

Plan::Part& Plan::part_at(std::size_t index) {
  if (index >= std::max(part_of_.size(), most_ranks))
    throw Error(Errc::plugin, concat("there cannot be a part ", index));
  if (index >= parts_.size()) parts_.resize(index + 1);
  return parts_[index];
}

void Plan::assign(std::size_t part, std::size_t tensor_index, const Box& box) {
  const Tensor& tensor = checkpoint_->tensor(tensor_index);
  if (!box.extent.empty()) within_tensor(tensor.name, [&] { tensor.require_inside(box); });
  is_cut_ = is_cut_ || !box.extent.empty();
  const bool is_whole = box.extent.empty() || box.extent == tensor.shape;
  part_at(part).pieces.push_back({tensor_index, is_whole ? uncut : boxes_.size()});
  if (!is_whole) {
    for (const Shape* axes : {&box.origin, &box.extent}) boxes_.insert(boxes_.end(), axes->begin(), axes->end());
  }
  part_of_[tensor_index] = std::min(part_of_[tensor_index], part);
}

Plan::BoxView Plan::box_of(const Piece& piece) const {
  if (piece.box == uncut) return {};
  const std::size_t rank = checkpoint_->tensor(piece.tensor).shape.size();
  return {{&boxes_[piece.box], rank}, {&boxes_[piece.box + rank], rank}};
}

void Plan::name_part(std::size_t part, std::string_view name) { part_at(part).name = name; }

void Plan::conclude() {
  if (parts_.empty()) parts_.emplace_back();
  std::vector<std::vector<const Piece*>> pieces_of(part_of_.size());
  std::vector<const Part*> last_part(part_of_.size());
  for (const Part& part : parts_) {
    for (const Piece& piece : part.pieces) {
      if (std::exchange(last_part[piece.tensor], &part) == &part)
        throw Error(Errc::plugin,
                    concat("it assigned tensor ", quote(checkpoint_->tensor(piece.tensor).name), " twice to one part"));
      pieces_of[piece.tensor].push_back(&piece);
    }
  }
  for (std::size_t tensor = 0; tensor < pieces_of.size(); ++tensor) {
    if (pieces_of[tensor].size() == 1 && pieces_of[tensor].front()->box == uncut) continue;
    require_covered(tensor, pieces_of[tensor]);
    is_cut_ = true;
  }
}

void Plan::require_covered(std::size_t tensor_index, const std::vector<const Piece*>& pieces) const {
  const Tensor& tensor = checkpoint_->tensor(tensor_index);
  if (pieces.empty()) throw Error(Errc::plugin, "it left out tensor " + quote(tensor.name));
  if (element_count(tensor.shape) == 0) return;
  std::vector<Box> boxes;
  for (const Piece* piece : pieces) {
    Box box = piece->box == uncut ? Box::all_of(tensor.shape) : box_of(*piece).copy();
    if (element_count(box.extent) > 0) boxes.push_back(std::move(box));
  }
  if (const auto fault = find_coverage_fault(tensor.shape, boxes)) {
    throw Error(Errc::plugin, concat("it assigned ", fault->region.as_region(), " of tensor ", quote(tensor.name),
                                     fault->boxes.empty() ? " to no part" : " twice"));
  }
}

}  // namespace ferry::core
