# torchtitan 0.4, which fuses q, k and v group by group, and stacks gate on up.
model_types: [llama, qwen3, qwen3_moe]
ties: stored
rules:
  - include: meta_names
  - {from: lm_head.weight, to: lm_head.weight, shape: [vocab_size, hidden_size]}
  - under: {from: model.layers.$layer., to: layers.$layer.}
    rules:
      - under: {from: self_attn., to: attention.qkv_linear.}
        do: {join: {sizes: [query_rows, key_rows, key_rows], groups: num_key_value_heads}}
        rules:
          - if: model_type == 'llama'
            from: [q_proj.weight, k_proj.weight, v_proj.weight]
            to: wqkv.weight
            do:
              - interleave: {groups: num_attention_heads, part: 0}
              - interleave: {groups: num_key_value_heads, part: 1}
          - {from: [q_proj.weight, k_proj.weight, v_proj.weight], to: wqkv.weight}
      - from: [mlp.gate_proj.weight, mlp.up_proj.weight]
        to: feed_forward.w13.weight
        shape: [intermediate_size, hidden_size]
        do: [unsqueeze: 0, join]
      - {from: mlp.down_proj.weight, to: feed_forward.w2.weight, shape: [hidden_size, intermediate_size]}
      - {from: mlp.gate.weight, to: feed_forward.router.gate.weight, shape: [experts, hidden_size]}
      - under: {from: mlp.experts.$expert., to: feed_forward.routed_experts.}
        do: {stack: {over: expert, count: experts}}
        rules:
          - from: [gate_proj.weight, up_proj.weight]
            to: w13.weight
            shape: [expert_size, hidden_size]
            do: [unsqueeze: 0, join]
          - {from: down_proj.weight, to: w2.weight, shape: [hidden_size, expert_size]}
