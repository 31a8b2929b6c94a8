sizes: {groups: num_key_value_heads or num_attention_heads}
model_types: [llama]
requires: [{that: "has('model.norm.weight')", else: the last norm is missing}]
rules:
  - under: {from: model.layers.$layer.self_attn., to: blocks.$layer.}
    from: [q_proj.weight, k_proj.weight, v_proj.weight]
    to: qkv
    do:
      - interleave: {groups: num_attention_heads, part: 0}
      - join: {shares: [num_attention_heads, groups, groups], groups: groups}
  - for: {kind: [gate, up]}
    from: model.layers.$layer.mlp.$(kind)_proj.weight
    to: stacked.$kind
    do: [swap_halves, transpose, stack: {over: layer, count: num_hidden_layers}]
  - {from: lm_head.weight, to: head, shape: [-1, hidden_size], do: [pad: {from: vocab_size, to: 8}, unsqueeze: 0]}
  - keep: "*"
