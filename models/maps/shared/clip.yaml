# A pipeline's first text encoder, which has transformers' names on both sides, there under the size `original_clip`.
# Either side may lack "text_model.". It is always written, since every version of transformers loads that.
sizes:
  clip_body: "'' if has('text_encoder.final_layer_norm.weight') else 'text_model.'"
  original_clip_body: "'' if has('$(original_clip)final_layer_norm.weight') else 'text_model.'"
rules:
  - under: {from: text_encoder.$(clip_body), to: $(original_clip)$(original_clip_body)}
    rules:
      - drop: embeddings.position_ids
      - keep: [embeddings.token_embedding.weight, embeddings.position_embedding.weight, final_layer_norm.$kind]
      - under: encoder.layers.$layer.
        keep: [layer_norm$n.$kind, self_attn.$(matrix)_proj.$kind, mlp.fc$n.$kind]
