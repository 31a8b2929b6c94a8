# What lies outside the layers of megatron-core's GPTModel, and what its saved arguments must say.
sizes:
  padded_vocab_size: round_up(vocab_size, 128)
requires:
  - that: not saved('args.layernorm_zero_centered_gamma') and not saved('args.apply_layernorm_1p')
    else: the model was trained with layernorm_zero_centered_gamma, so its norms hold their weights less 1; that is not handled
  - that: not saved('args.attention_output_gate')
    else: the model was trained with attention_output_gate, which is not handled
  - that: not saved('args.rotary_interleaved')
    else: the model was trained with rotary_interleaved, which is not handled
  - that: saved('args.num_attention_heads') in [null, num_attention_heads]
    else: the checkpoint's num_attention_heads is not the config's
  - that: not saved('args.vocab_size') > vocab_size
    else: the checkpoint's vocab_size is larger than the config's, so trained rows would be cut off
rules:
  - include: decoder
  - do: {pad: {from: vocab_size, to: padded_vocab_size}}
    rules:
      - {from: model.embed_tokens.weight, to: embedding.word_embeddings.weight, shape: [vocab_size, hidden_size]}
      - {from: lm_head.weight, to: output_layer.weight, shape: [vocab_size, hidden_size]}
  - {from: model.norm.weight, to: decoder.final_layernorm.weight, shape: [hidden_size]}
  - drop: ["*._extra_state", "*._extra_state/$shard"]
