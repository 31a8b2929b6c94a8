# A dense feed-forward layer with Meta's names.
rules:
  - {from: mlp.gate_proj.weight, to: feed_forward.w1.weight, shape: [intermediate_size, hidden_size]}
  - {from: mlp.up_proj.weight, to: feed_forward.w3.weight, shape: [intermediate_size, hidden_size]}
  - {from: mlp.down_proj.weight, to: feed_forward.w2.weight, shape: [hidden_size, intermediate_size]}
