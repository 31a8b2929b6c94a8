// Telling a checkpoint's layout, and asking the layout transform to change it.
#pragma once

#include "edit/operands.hpp"

namespace ferry::core {

/// The layout that an edit gave it, or else the one that it shows. Empty if nothing tells.
std::string layout_of(const Checkpoint& checkpoint);

/// The layout that saving must give it; empty if it stays as it is. The arguments are those of models::needed_layout.
std::string layout_for_saving(const Checkpoint& checkpoint, std::string_view format, bool is_model_folder);

/// Fails if the metadata names an architecture that has a map, while the checkpoint is no such model and will not
/// become one. Other names are the user's own affair, since other programs than llama.cpp read GGUF too.
void require_true_architecture(const Checkpoint& checkpoint);

/// Fails if edits have left a model of llama.cpp at odds with its metadata, and it is about to be saved in `format`.
void require_loadable(std::unique_ptr<Checkpoint>& checkpoint, std::string_view format, Session& session);

/// Whether it is in Meta's or Mistral's layout with their params.json and no config, so that only their readers can
/// load a folder of it.
bool is_consolidated_model(const Checkpoint& checkpoint);

/// Fails for a layout whose readers do not restore a tied name that is left out.
void require_ties_are_optional(std::string_view layout);

/// For such a folder: gives params.json the user's edits, and fails if edits have left the weights at odds with it.
void settle_params(std::unique_ptr<Checkpoint>& checkpoint, Session& session);

/// An empty `from` is detected. `dtype` is that of the cast that follows, if any.
void change_layout(std::unique_ptr<Checkpoint>& checkpoint, const std::string& from, const std::string& to,
                   std::string_view dtype, Session& session);

void apply_map(std::unique_ptr<Checkpoint>& checkpoint, const std::string& path, bool is_reversed,
               std::string_view dtype, Session& session);

/// Runs `fold` while the tensors that the adapters change have the adapters' names, and then gives them their own
/// again. If the adapters need different names, it runs for each. An empty `stated_layout` is detected.
void in_layout_of_adapters(std::unique_ptr<Checkpoint>& checkpoint, const Operands& adapters,
                           const std::string& stated_layout, Session& session,
                           const std::function<void(const Operands&)>& fold);

/// For a checkpoint that is saved to a folder, whose files `present` has. Fails if a root has cut the model apart, or
/// if the weights bring no config and are not in the layout of the one that is there.
void require_fit_for_folder(const Checkpoint& checkpoint, const Checkpoint& present, bool is_format_chosen,
                            const Session& session);

}  // namespace ferry::core
