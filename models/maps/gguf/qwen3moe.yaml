# Qwen3 with experts in every layer.
model_types: [qwen3_moe]
ties: omitted
complete: true
settings:
  architecture: qwen3moe
  writing_requires:
    - {that: norm_topk_prob, else: "llama.cpp always renormalises the chosen experts' weights, and norm_topk_prob is false"}
    - that: not mlp_only_layers and (decoder_sparse_step or 1) == 1
      else: llama.cpp has experts in every layer of this model, against mlp_only_layers or decoder_sparse_step
  from_config:
    expert_count: experts
    expert_used_count: num_experts_per_tok or 8
    expert_feed_forward_length: moe_intermediate_size
  to_config:
    architectures: "['Qwen3MoeForCausalLM']"
    model_type: "'qwen3_moe'"
    num_experts: expert_count
    num_experts_per_tok: expert_used_count
    moe_intermediate_size: shape('blk.0.ffn_up_exps.weight', 1)
    norm_topk_prob: true
rules:
  - include: gguf_qwen3
