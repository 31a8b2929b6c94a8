# The names that Meta gave Llama, which Mistral and torchtitan took over. The head, the projections of attention and the
# feed-forward layers differ among them.
rules:
  - include: decoder
  - {from: model.embed_tokens.weight, to: tok_embeddings.weight, shape: [vocab_size, hidden_size]}
  - {from: model.norm.weight, to: norm.weight, shape: [hidden_size]}
  - under: {from: model.layers.$layer., to: layers.$layer.}
    rules:
      - {from: input_layernorm.weight, to: attention_norm.weight, shape: [hidden_size]}
      - {from: post_attention_layernorm.weight, to: ffn_norm.weight, shape: [hidden_size]}
      - {from: self_attn.o_proj.weight, to: attention.wo.weight, shape: [hidden_size, query_rows]}
      - if: model_type in ['qwen3', 'qwen3_moe']
        for: {which: [q, k]}
        from: self_attn.$(which)_norm.weight
        to: attention.$(which)_norm.weight
        shape: [head_dim]
  - drop: [rope.freqs, freqs_cis, "*.inner_attention.rope.freqs", rope_cache]
  # torchtitan balances its experts' load by these. The bias takes part in choosing experts, and transformers has none.
  - drop: ["*.tokens_per_expert", "*.tokens_per_expert_E"]
  - drop_zeros: ["*.expert_bias", "*.expert_bias_E"]
