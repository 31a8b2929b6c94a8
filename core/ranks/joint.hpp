// The coordinator of a save whose tensors several ranks hold.
#pragma once

#include "ranks/messages.hpp"
#include "save/saving.hpp"

struct ferry_joint {};

namespace ferry::core {

class Joint : public ferry_joint {
 public:
  /// Lays out and allocates the files, in which the ranks then fill their places.
  Joint(const std::shared_ptr<Context>& context, std::span<const ferry_str> local_plans, const SaveRequest& request,
        std::optional<SaveRequest> consolidated);

  const std::string& plan() const { return plan_text_; }
  ferry_save_result finish(std::span<const ferry_str> results);

 private:
  std::vector<LocalPlan> read_plans(std::span<const ferry_str> texts);
  void assign_writes();
  void take_results(std::span<const ferry_str> results);

  Checkpoint skeleton_;
  SaveRequest request_;
  std::optional<SaveRequest> consolidated_;
  std::unique_ptr<Saving> saving_;  // Until it is finished.
  GlobalPlan plan_;
  std::string plan_text_;
  std::vector<std::vector<Segment*>> segments_;  // By rank, then by write.
};

}  // namespace ferry::core
