# Llama as Meta publishes it, once the files of its tensor-parallel ranks are joined.
model_types: [llama]
ties: stored
sizes:
  # Meta's code starts the feed-forward size from this, and rounds it up to `multiple_of`.
  plain_size: 8 * hidden_size // 3
  is_llama_3: shape('tok_embeddings.weight', 0) == 128256
  # The code of Llama 3 has another default than that of Llama 2.
  default_theta: 500000 if is_llama_3 else 10000
  # params.json does not say how far the rope is scaled. The published configs of Llama 3.2's 1B and 3B have 32.
  scaled_rope_factor: "32 if [dim or hidden_size, n_layers or num_hidden_layers] in [[2048, 16], [3072, 28]] else 8"
settings:
  file: params.json
  known_keys: [dim, n_layers, n_heads, n_kv_heads, vocab_size, multiple_of, ffn_dim_multiplier, norm_eps, rope_theta,
               use_scaled_rope, max_batch_size, max_seq_len]
  checked_keys: [n_heads, n_kv_heads, norm_eps, rope_theta, "use_scaled_rope?"]
  reading_note: that records neither the context length nor the token ids, which are Meta's usual ones; --config sets others
  to_config:
    architectures: "['LlamaForCausalLM']"
    model_type: "'llama'"
    hidden_size: dim
    intermediate_size: round_up(int((ffn_dim_multiplier or 1) * (8 * dim // 3)), multiple_of or 256)
    num_hidden_layers: n_layers
    num_attention_heads: n_heads
    num_key_value_heads: n_kv_heads or n_heads
    vocab_size: vocab_size if vocab_size > 0 else shape('tok_embeddings.weight', 0)
    hidden_act: "'silu'"
    rms_norm_eps: norm_eps or 1e-5
    rope_theta: float(rope_theta or default_theta)
    rope_scaling.rope_type?: "'llama3' if use_scaled_rope else null"
    rope_scaling.factor?: float(scaled_rope_factor) if use_scaled_rope else null
    rope_scaling.low_freq_factor?: 1.0 if use_scaled_rope else null
    rope_scaling.high_freq_factor?: 4.0 if use_scaled_rope else null
    rope_scaling.original_max_position_embeddings?: 8192 if use_scaled_rope else null
    max_position_embeddings: 131072 if use_scaled_rope else 8192 if (rope_theta or default_theta) > 10000 else 4096
    bos_token_id: 128000 if is_llama_3 else 1
    eos_token_id: 128001 if is_llama_3 else 2
    tie_word_embeddings: same('tok_embeddings.weight', 'output.weight')
  writing_requires:
    - that: head_dim * num_attention_heads == hidden_size
      else: Meta's code has no head size but hidden_size / num_attention_heads
    - that: (hidden_act or 'silu') == 'silu'
      else: Meta's code has no hidden_act but silu
    - that: >-
        rope_type == 'default' or rope_type == 'llama3' and [scaled_rope_factor, 1, 4, 8192] in [
        [rope_scaling.factor, rope_scaling.low_freq_factor, rope_scaling.high_freq_factor,
        rope_scaling.original_max_position_embeddings],
        [rope_parameters.factor, rope_parameters.low_freq_factor, rope_parameters.high_freq_factor,
        rope_parameters.original_max_position_embeddings]]
      else: params.json can record no rope scaling but that of Llama 3, whose factor for a model of this size is
      about: scaled_rope_factor
    - {that: is_causal != false, else: "Meta's code has only causal attention, and is_causal is false"}
  from_config:
    dim: hidden_size
    n_layers: num_hidden_layers
    n_heads: num_attention_heads
    n_kv_heads: num_key_value_heads
    vocab_size: vocab_size
    multiple_of: intermediate_size
    ffn_dim_multiplier?: (intermediate_size - 0.25) / plain_size if intermediate_size < plain_size else null
    norm_eps: norm_epsilon
    rope_theta: float(rope_base)
    use_scaled_rope?: rope_type == 'llama3' or null
rules:
  - include: meta_names
  - {from: lm_head.weight, to: output.weight, shape: [vocab_size, hidden_size]}
  - under: {from: model.layers.$layer., to: layers.$layer.}
    rules:
      - {under: {from: self_attn., to: attention.}, include: meta_attention}
      - include: meta_feed_forward
