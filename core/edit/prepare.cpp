#include "edit/prepare.hpp"

#include "edit/edit.hpp"
#include "edit/layouts.hpp"
#include "edit/naming.hpp"
#include "edit/transforms.hpp"
#include "ferry/edits.h"
#include "model/ledger.hpp"
#include "models/layouts.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

/// A transform's option that the edit was given too has had its effect, and is no cause for a warning.
void credit_options_of_edit(const Ledger& ledger, Session& session) {
  for (const Extension* transform : ledger.applied) {
    const auto was_given = [&](const ferry_option& option) {
      std::string other_spelling = option.name;
      std::replace(other_spelling.begin(), other_spelling.end(), '-', '_');
      return ledger.settings.contains(option.name) || ledger.settings.contains(other_spelling);
    };
    if (std::any_of(transform->options.begin(), transform->options.end(), was_given)) session.involve(*transform);
  }
}

/// It comes last, since it chooses each tensor's type by the name that the tensor is saved under.
void quantise(std::unique_ptr<Checkpoint>& checkpoint, Session& session) {
  if (!session.option("quantize") && !session.option("imatrix")) return;
  const Extension& transform = transform_named(FERRY_QUANTISE_TRANSFORM, session.context().registry);
  if (auto made = run_transform(transform, *checkpoint, {}, "", session)) checkpoint = std::move(made);
}

}  // namespace

std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const Preparation& wanted, Session& session,
                                    Workers& workers) {
  const auto& [dtype, layout, container] = wanted;
  const bool skips_data = session.option("skip-data") == "true";
  const auto require_writable = [skips_data](const Checkpoint& checkpoint) {
    if (skips_data) return;
    for (const Tensor& tensor : checkpoint.tensors()) require_data(tensor);
    require_proportionate(checkpoint, Ties::repeated);
  };
  if (source.ledger) credit_options_of_edit(*source.ledger, session);
  if (layout.empty()) {
    require_writable(source);
    suggest_stripping(source, session);
  }
  auto checkpoint =
      apply_edits(source, {.layouts = {.to = layout}, .casting = {dtype}}, source.shared_arena(), session, workers);
  if (!layout.empty()) {
    // What a layout drops, such as an optimizer's state, need not be readable.
    require_writable(*checkpoint);
    session.note(concat("the weights are converted from the layout ", quote(layout_of(source)), " to ", quote(layout),
                        ", which the destination's readers need; --layout keep leaves them as they are"));
  }
  require_loadable(checkpoint, session.output_format, session);
  if (container == models::consolidated_format) settle_params(checkpoint, session);
  quantise(checkpoint, session);
  if (skips_data) {
    checkpoint->blank();
    session.warn("skip-data: the output is a skeleton, with zeros for every tensor");
  }
  return checkpoint;
}

}  // namespace ferry::core
