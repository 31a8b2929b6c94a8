#include "models/layouts.hpp"

#include "classes/model_class.hpp"
#include "models/files.hpp"
#include "models/ggml.hpp"
#include "models/loading.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

/// A layout, and a tensor that only its checkpoints have.
struct Sign {
  std::string_view layout;
  std::string_view tensor;
};

// The first that is found counts.
constexpr auto signs = std::to_array<Sign>({
    {"megatron", "decoder.layers.self_attention.linear_qkv.weight"},
    {"megatron-layers", "decoder.layers.0.self_attention.linear_qkv.weight"},
    {"torchtitan", "layers.0.attention.qkv_linear.wqkv.weight"},
    {"torchtitan-0.3", "layers.0.attention.qkv_linear.wq.weight"},
    {"meta", "layers.0.attention.wq.weight"},
    {"original", "diffusion_model.input_blocks.0.0.weight"},
    {"original", "input_blocks.0.0.weight"},
    {"original", "diffusion_model.double_blocks.0.img_attn.qkv.weight"},
    {"original", "double_blocks.0.img_attn.qkv.weight"},
    {"original", "first_stage_model.decoder.mid.block_1.conv1.weight"},
    {"original", "vae.decoder.mid.block_1.conv1.weight"},
    {"original", "decoder.mid.block_1.conv1.weight"},
    {"diffusers", "unet.conv_in.weight"},
    {"diffusers", "time_embedding.linear_1.weight"},
    {"diffusers", "transformer.single_transformer_blocks.0.proj_mlp.weight"},
    {"diffusers", "single_transformer_blocks.0.proj_mlp.weight"},
    {"diffusers", "vae.decoder.mid_block.resnets.0.conv1.weight"},
    {"diffusers", "decoder.mid_block.resnets.0.conv1.weight"},
});

/// Meta, Mistral and torchtitan 0.2 share their names, so the files decide. Where two of them have a model, they agree.
std::string_view among_meta_names(const LayoutClues& clues) {
  const Value params = clues.read_json(params_file);
  if (params.is(Value::Kind::dict)) return are_mistral_params(params) ? "mistral" : "meta";
  const std::string type = member(clues.read_json(config_file), "model_type").text;
  if (type == "mistral" || type == "mixtral") return "mistral";
  if (type.starts_with("qwen3") || clues.format == folder_format_of("torchtitan")) return "torchtitan-0.2";
  return clues.format == "safetensors" ? "mistral" : "meta";
}

/// A plain container may have llama.cpp's names, or claim an architecture, but it has no hyperparameters.
bool is_gguf_model(const LayoutClues& clues) {
  return missing_gguf_key(clues.metadata).empty() && clues.has_tensor(gguf_embedding);
}

std::string_view layout_by_signs(const LayoutClues& clues) {
  if (is_gguf_model(clues)) return gguf_layout;
  for (const Sign& sign : signs) {
    for (const std::string_view root : weight_roots) {
      if (clues.has_tensor(concat(root, sign.tensor)))
        return sign.layout == "meta" ? among_meta_names(clues) : sign.layout;
    }
  }
  // A selection may have left out the sign, and the folder still says what it is.
  return clues.has_tensor(meta_embedding) && clues.read_json(params_file).is(Value::Kind::dict)
             ? among_meta_names(clues)
             : "";
}

/// Without a config or its like the tensors are bare, and stay as they are.
bool needs_gguf_layout(const LayoutClues& clues) {
  const std::string_view layout = layout_by_signs(clues);
  if (layout == gguf_layout || hub_of(layout) != hf_layout) return false;
  return !member(clues.read_json(config_file), "model_type").text.empty() ||
         ((layout == "meta" || layout == "mistral") && clues.read_json(params_file).is(Value::Kind::dict));
}

}  // namespace

std::string detect_layout(const LayoutClues& clues) {
  if (const std::string_view layout = layout_by_signs(clues); !layout.empty()) return std::string{layout};
  const auto loading = Loading::of(clues.read_json(config_file));
  if (!loading) return {};
  return std::string{loading->converts() && loading->are_loaded_names(clues.tensor_names()) ? fused_layout : hf_layout};
}

std::string_view hub_of(std::string_view layout) {
  return layout == "original" || layout == diffusers_layout ? diffusers_layout : hf_layout;
}

bool is_trainer_state(std::string_view name) {
  constexpr std::array keys{"lr_scheduler", "lr_schedulers", "opt_param_scheduler", "dataloader",
                            "train_state",  "rng_state",     "rerun_state_machine", "rerun_state_machine_state",
                            "common_state", "callbacks"};
  const std::string_view key = name.substr(0, name.find_first_of("./"));
  // Megatron numbers the optimizers of a chain.
  return is_optimizer_key(key) || is_among(key, keys) || key.starts_with("chained_");
}

std::string_view needed_layout(const LayoutClues& clues, std::string_view format, bool is_model_folder) {
  if (format == gguf_layout) return needs_gguf_layout(clues) ? gguf_layout : "";
  // These formats are of use only with the layouts of their names.
  for (const std::string_view own : {"meta", "megatron"}) {
    if (format != own) continue;
    const std::string present = detect_layout(clues);
    return present.empty() || present == own || (own == "meta" && present == "mistral") ? "" : own;
  }
  const std::string_view layout = is_model_folder ? layout_by_signs(clues) : "";
  if (layout.empty() || layout == "diffusers") return {};
  if (layout == gguf_layout) return hf_layout;
  if (layout == "original") {
    const auto is_there = [&clues](std::string_view file) { return clues.read_json(file).is(Value::Kind::dict); };
    const bool is_for_diffusers = std::any_of(pipeline_files.begin(), pipeline_files.end(), is_there) ||
                                  !member(clues.read_json(config_file), "_class_name").text.empty();
    return is_for_diffusers ? "diffusers" : "";
  }
  // A model that brings its own code may well want these very names.
  const Value config = clues.read_json(config_file);
  return ModelClass::of(config) && config.find("auto_map") == nullptr ? "hf" : "";
}

std::string_view folder_format_of(std::string_view layout) {
  if (layout.starts_with("torchtitan")) return "dcp";
  if (layout.starts_with("megatron")) return "megatron";
  if (layout == gguf_layout) return gguf_layout;
  return layout == "meta" || layout == "mistral" ? consolidated_format : "";
}

bool needs_every_tied_name(std::string_view layout) {
  return layout.starts_with("torchtitan") || folder_format_of(layout) == consolidated_format;
}

bool are_mistral_params(const Value& params) { return params.find("hidden_dim") != nullptr; }

}  // namespace ferry::models
