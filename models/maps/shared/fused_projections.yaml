# Models that transformers itself keeps fused. Other libraries train them with separate projections, as in Llama, so an
# adapter may have those names.
model_types: [phi3, glm, glm4]
rules:
  - under: model.layers.$layer.
    rules:
      - from: [self_attn.q_proj.$kind, self_attn.k_proj.$kind, self_attn.v_proj.$kind]
        to: self_attn.qkv_proj.$kind
        do: {join: {shares: [num_attention_heads, num_key_value_heads, num_key_value_heads]}}
      - {from: [mlp.gate_proj.$kind, mlp.up_proj.$kind], to: mlp.gate_up_proj.$kind, do: join}
