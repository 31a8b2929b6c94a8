# What lies outside the layers of megatron-core's GPTModel.
sizes:
  # A Megatron checkpoint keeps its padding. A new one gets Megatron's default, which loads any other too.
  padded_vocab_size: shape('embedding.word_embeddings.weight', 0) or round_up(vocab_size, 128)
rules:
  - include: decoder
  - include: megatron_arguments
  - do: {pad: {from: vocab_size, to: padded_vocab_size}}
    rules:
      - {from: model.embed_tokens.weight, to: embedding.word_embeddings.weight, shape: [vocab_size, hidden_size]}
      - {from: lm_head.weight, to: output_layer.weight, shape: [vocab_size, hidden_size]}
  - {from: model.norm.weight, to: decoder.final_layernorm.weight, shape: [hidden_size]}
  # The history of FP8's scaling. An item's name ends in its place among the layers and experts.
  - drop: ["*._extra_state", "*._extra_state/$a", "*._extra_state/$a.$b", "*._extra_state/$a.$b.$c.$d"]
  - drop: "*.router.local_tokens_per_expert"
  - drop_zeros: "*.router.expert_bias"
