# BERT as an encoder. llama.cpp has no use for its pooler, or for the heads of its pre-training.
model_types: [bert]
complete: true
sizes:
  body: "'bert.' if has('bert.*') else ''"
  # The first checkpoints have TensorFlow's names for a norm's weight and bias.
  scale: "'gamma' if has('*.gamma') else 'weight'"
  shift: "'beta' if has('*.beta') else 'bias'"
  length: max_position_embeddings or 512
  token_types: type_vocab_size or 2
settings:
  architecture: bert
  reading_note: that has no pooler, so use the hidden states and not pooler_output
  writing_requires:
    - that: (hidden_act or 'gelu') in ['gelu', 'gelu_new', 'gelu_pytorch_tanh', 'gelu_fast']
      else: llama.cpp does not have, for this model, the activation
      about: hidden_act
    - that: (position_embedding_type or 'absolute') == 'absolute'
      else: llama.cpp does not have the position_embedding_type
      about: position_embedding_type
    - {that: not is_decoder, else: "llama.cpp's BERT is an encoder, and the config has is_decoder"}
  from_config:
    block_count: num_hidden_layers
    context_length: length
    embedding_length: hidden_size
    feed_forward_length: intermediate_size
    attention.head_count: num_attention_heads
    attention.layer_norm_epsilon: layer_norm_eps or 1e-12
    attention.causal: false
    tokenizer.ggml.token_type_count: token_types
  reading_requires:
    - {that: not attention.causal, else: "the file's BERT is causal"}
  to_config:
    architectures: "['BertModel']"
    model_type: "'bert'"
    num_hidden_layers: block_count
    max_position_embeddings: shape('position_embd.weight', 0)
    hidden_size: embedding_length
    intermediate_size: feed_forward_length
    num_attention_heads: attention.head_count
    layer_norm_eps: attention.layer_norm_epsilon
    type_vocab_size: shape('token_types.weight', 0)
rules:
  - include: gguf_settings
  - under: {from: $(body)embeddings.}
    rules:
      - {from: word_embeddings.weight, to: token_embd.weight, shape: [vocab_size, hidden_size]}
      - {from: position_embeddings.weight, to: position_embd.weight, shape: [length, hidden_size]}
      - {from: token_type_embeddings.weight, to: token_types.weight, shape: [token_types, hidden_size]}
      - {from: LayerNorm.$scale, to: token_embd_norm.weight, shape: [hidden_size]}
      - {from: LayerNorm.$shift, to: token_embd_norm.bias, shape: [hidden_size]}
      - drop: position_ids
  - for: {layer: num_hidden_layers}
    under: {from: $(body)encoder.layer.$layer., to: blk.$layer.}
    rules:
      - {from: attention.self.query.weight, to: attn_q.weight, shape: [hidden_size, hidden_size]}
      - {from: attention.self.key.weight, to: attn_k.weight, shape: [hidden_size, hidden_size]}
      - {from: attention.self.value.weight, to: attn_v.weight, shape: [hidden_size, hidden_size]}
      - {from: attention.output.dense.weight, to: attn_output.weight, shape: [hidden_size, hidden_size]}
      - {from: intermediate.dense.weight, to: ffn_up.weight, shape: [intermediate_size, hidden_size]}
      - {from: intermediate.dense.bias, to: ffn_up.bias, shape: [intermediate_size]}
      - {from: output.dense.weight, to: ffn_down.weight, shape: [hidden_size, intermediate_size]}
      - shape: [hidden_size]
        rules:
          - {from: attention.self.query.bias, to: attn_q.bias}
          - {from: attention.self.key.bias, to: attn_k.bias}
          - {from: attention.self.value.bias, to: attn_v.bias}
          - {from: attention.output.dense.bias, to: attn_output.bias}
          - {from: attention.output.LayerNorm.$scale, to: attn_output_norm.weight}
          - {from: attention.output.LayerNorm.$shift, to: attn_output_norm.bias}
          - {from: output.dense.bias, to: ffn_down.bias}
          - {from: output.LayerNorm.$scale, to: layer_output_norm.weight}
          - {from: output.LayerNorm.$shift, to: layer_output_norm.bias}
  - drop: [$(body)pooler.*, cls.predictions.*, cls.seq_relationship.*]
