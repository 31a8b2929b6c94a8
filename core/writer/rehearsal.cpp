#include "writer/rehearsal.hpp"

#include "save/saving.hpp"

namespace ferry::core {

// Only the formats know what their files are called, so they lay out stand-ins. Some formats need a tensor, and some
// planners refuse one that they do not know, so a failure counts only if it is the destination's or that of both.
std::optional<Error> rehearse(const Checkpoint& empty, SaveRequest request) {
  request.dry_run = true;
  request.settings["partial"] = "true";  // The stand-ins fit no model's config.
  Workers workers{empty.context().budget};
  const auto failure_of = [&](const Checkpoint& checkpoint) -> std::optional<Error> {
    try {
      const Saving saving{checkpoint, request, workers, {.mode = Session::Mode::quiet}};
      return std::nullopt;
    } catch (const Error& error) {
      if (error.code() == Errc::exists) throw;
      return error;
    }
  };
  const auto one = empty.copy();
  Tensor tensor{"tensor", dtype::f32, dtype::f32, {2}};  // So that a planner can cut it.
  tensor.blank(one->arena());
  one->add(std::move(tensor));
  const std::optional<Error> with_one = failure_of(*one);
  return failure_of(empty) ? with_one : std::nullopt;
}

}  // namespace ferry::core
