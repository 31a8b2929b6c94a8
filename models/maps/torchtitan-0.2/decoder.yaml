# torchtitan up to 0.2, which has Meta's names.
model_types: [llama, qwen3, qwen3_moe]
ties: stored
rules:
  - include: meta_names
  - {from: lm_head.weight, to: output.weight, shape: [vocab_size, hidden_size]}
  - under: {from: model.layers.$layer., to: layers.$layer.}
    rules:
      - {under: {from: self_attn., to: attention.}, include: meta_attention}
      - include: meta_feed_forward
      - {from: mlp.gate.weight, to: moe.router.gate.weight, shape: [experts, hidden_size]}
      - under: {from: mlp.experts.$expert., to: moe.experts.}
        do: {stack: {over: expert, count: experts}}
        rules:
          - {from: gate_proj.weight, to: w1, shape: [expert_size, hidden_size]}
          - {from: up_proj.weight, to: w3, shape: [expert_size, hidden_size]}
          - {from: down_proj.weight, to: w2, shape: [hidden_size, expert_size]}
