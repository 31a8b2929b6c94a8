// Running transform plugins.
#pragma once

#include "edit/operands.hpp"

namespace ferry::core {

/// Fails if it is not installed.
const Extension& transform_named(const std::string& name, const Registry& registry);

/// What the transform describes, with its ledger and recipe brought up to date; null if it lets the input pass.
/// The result shares the input's arena, which from now on keeps the operands' sources alive. `dtype` is what floats
/// will be cast to, or empty.
std::unique_ptr<Checkpoint> run_transform(const Extension& transform, const Checkpoint& input, const Operands& operands,
                                          std::string_view dtype, Session& session, bool only_dequantises = false);

/// Runs the automatic transforms by priority, each with the options of the step that names it, if one does.
/// An edited checkpoint has been through them. It is shown to them again only for a new cast, and to one that changed
/// it only if that one has FERRY_EXTENSION_EACH_CAST.
void apply_transforms(std::unique_ptr<Checkpoint>& checkpoint, std::string_view dtype, Session& session,
                      std::span<const Step> steps = {});

/// Asks the automatic transforms for quantised weights as floats, and casts nothing else.
void dequantise(std::unique_ptr<Checkpoint>& checkpoint, Session& session);

/// Runs the step's transform, unless that is an automatic one or all its operands have strength 0.
/// `stated_layout` is the checkpoint's, or empty.
void apply_step(std::unique_ptr<Checkpoint>& checkpoint, const Step& step, std::string_view dtype,
                const std::string& stated_layout, Session& session);

}  // namespace ferry::core
