// Layouts: the ways in which libraries name, fuse and order the same weights. maps/ says how they relate.
#pragma once

#include <functional>

#include "ferry/value.hpp"

namespace ferry::models {

/// What a checkpoint shows of its layout.
struct LayoutClues {
  std::string_view format;  ///< Of the files that it was read from.
  const Value& metadata;
  std::function<bool(std::string_view)> has_tensor;
  std::function<std::vector<std::string_view>()> tensor_names;
  /// A companion's JSON; a null value if there is no such file, or if it cannot be read.
  std::function<Value(std::string_view)> read_json;
};

/// Such as "hf" or "torchtitan-0.2". Empty if nothing tells.
std::string detect_layout(const LayoutClues& clues);

/// The layout that a destination's readers need, if the checkpoint is in another that is known; otherwise empty.
/// `format` is the one that will be written, and is empty if a model folder may choose.
std::string_view needed_layout(const LayoutClues& clues, std::string_view format, bool is_model_folder);

/// The format in which a layout's own library keeps a folder; empty if any will do.
std::string_view folder_format_of(std::string_view layout);

/// That of Meta and Mistral, which has a params.json and one file of weights, however large.
inline constexpr std::string_view consolidated_format = "meta";

/// Whether a layout's own library reads each name of a tied weight from the checkpoint.
bool needs_every_tied_name(std::string_view layout);

inline constexpr std::string_view mistral_weights_file = "consolidated.safetensors";
/// Whether a params.json is Mistral's, and not Meta's.
bool are_mistral_params(const Value& params);

// Every map leads from one of these layouts, and other layouts meet through it.
inline constexpr std::string_view hf_layout = "hf";
inline constexpr std::string_view diffusers_layout = "diffusers";
std::string_view hub_of(std::string_view layout);

/// llama.cpp's names and metadata. The format of its files has the same name.
inline constexpr std::string_view gguf_layout = "gguf";

/// transformers' own rules relate this one to "hf".
inline constexpr std::string_view fused_layout = "hf-fused";

/// The keys under which trainers keep the weights, with their dots. Each comes after those that it starts with.
inline constexpr auto weight_roots =
    std::to_array<std::string_view>({"", "model.", "module.", "model.module.", "state_dict.", "state_dict.model."});

/// Whether it is of an optimizer, a scheduler or the like, beside the weights of a training checkpoint.
bool is_trainer_state(std::string_view name);

}  // namespace ferry::models
