# Qwen3, with or without experts.
rules:
  - include: gguf_decoder
  - include: gguf_norms
  - for: {layer: num_hidden_layers}
    under: {from: model.layers.$layer., to: blk.$layer.}
    rules:
      - include: gguf_attention
      - {for: {which: [q, k]}, from: self_attn.$(which)_norm.weight, to: attn_$(which)_norm.weight, shape: [head_dim]}
      - include: gguf_feed_forward
