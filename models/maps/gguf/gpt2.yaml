# GPT-2, whose Conv1D modules store their weights as [in, out].
model_types: [gpt2]
ties: omitted
complete: true
sizes:
  body: "'' if has('wte.weight') else 'transformer.'"
  inner: n_inner or 4 * n_embd
  length: n_positions or 1024
settings:
  architecture: gpt2
  writing_requires:
    - that: (activation_function or 'gelu_new') in ['gelu_new', 'gelu_pytorch_tanh', 'gelu_fast']
      else: llama.cpp does not have, for this model, the activation
      about: activation_function
    - that: scale_attn_weights != false and not scale_attn_by_inverse_layer_idx
      else: llama.cpp scales attention in the usual way, against scale_attn_weights or scale_attn_by_inverse_layer_idx
  from_config:
    block_count: n_layer
    context_length: length
    embedding_length: n_embd
    feed_forward_length: inner
    attention.head_count: n_head
    attention.layer_norm_epsilon: layer_norm_epsilon or 1e-5
  to_config:
    architectures: "['GPT2LMHeadModel']"
    model_type: "'gpt2'"
    n_layer: block_count
    n_positions: shape('position_embd.weight', 0)
    n_embd: embedding_length
    n_inner: feed_forward_length
    n_head: attention.head_count
    layer_norm_epsilon: attention.layer_norm_epsilon
    tie_word_embeddings: not has('output.weight')
rules:
  - include: gguf_settings
  - {from: $(body)wte.weight, to: token_embd.weight, shape: [vocab_size, n_embd]}
  - {from: $(body)wpe.weight, to: position_embd.weight, shape: [length, n_embd]}
  - {for: {kind: [weight, bias]}, from: $(body)ln_f.$kind, to: output_norm.$kind, shape: [n_embd]}
  - if: tie_word_embeddings == false or has('lm_head.weight') or has('output.weight')
    from: lm_head.weight
    to: output.weight
    shape: [vocab_size, n_embd]
  - for: {layer: n_layer}
    under: {from: $(body)h.$layer., to: blk.$layer.}
    rules:
      - {for: {kind: [weight, bias]}, from: ln_1.$kind, to: attn_norm.$kind, shape: [n_embd]}
      - {for: {kind: [weight, bias]}, from: ln_2.$kind, to: ffn_norm.$kind, shape: [n_embd]}
      - do: transpose
        rules:
          - {from: attn.c_attn.weight, to: attn_qkv.weight, shape: [n_embd, 3 * n_embd]}
          - {from: attn.c_proj.weight, to: attn_output.weight, shape: [n_embd, n_embd]}
          - {from: mlp.c_fc.weight, to: ffn_up.weight, shape: [n_embd, inner]}
          - {from: mlp.c_proj.weight, to: ffn_down.weight, shape: [inner, n_embd]}
      - {from: attn.c_attn.bias, to: attn_qkv.bias, shape: [3 * n_embd]}
      - {from: attn.c_proj.bias, to: attn_output.bias, shape: [n_embd]}
      - {from: mlp.c_fc.bias, to: ffn_up.bias, shape: [inner]}
      - {from: mlp.c_proj.bias, to: ffn_down.bias, shape: [n_embd]}
      - drop: [attn.bias, attn.masked_bias]  # The causal mask, which old versions saved.
