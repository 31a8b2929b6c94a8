# A gated feed-forward layer under GGUF's names, or the stacked ones of its experts.
rules:
  - if: not experts
    rules:
      - {from: mlp.gate_proj.weight, to: ffn_gate.weight, shape: [intermediate_size, hidden_size]}
      - {from: mlp.up_proj.weight, to: ffn_up.weight, shape: [intermediate_size, hidden_size]}
      - {from: mlp.down_proj.weight, to: ffn_down.weight, shape: [hidden_size, intermediate_size]}
  - {if: experts, from: $moe_module.gate.weight, to: ffn_gate_inp.weight, shape: [experts, hidden_size]}
  - if: experts
    under: {from: $moe_module.experts.$expert.}
    do: {stack: {over: expert, count: experts}}
    rules:
      - {from: $gate.weight, to: ffn_gate_exps.weight, shape: [expert_size, hidden_size]}
      - {from: $up.weight, to: ffn_up_exps.weight, shape: [expert_size, hidden_size]}
      - {from: $down.weight, to: ffn_down_exps.weight, shape: [hidden_size, expert_size]}
