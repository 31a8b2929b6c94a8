# CLIP's text model with its projection, from transformers' names to OpenCLIP's.
rules:
  - drop: [logit_scale, text_model.embeddings.position_ids, transformer.text_model.embeddings.position_ids]
  - {from: text_projection.weight, to: text_projection, do: transpose}
  # ComfyUI may save it as a linear layer.
  - keep: text_projection.weight
  - under: {from: text_model.}
    rules:
      - {from: embeddings.token_embedding.weight, to: token_embedding.weight}
      - {from: embeddings.position_embedding.weight, to: positional_embedding}
      - {from: final_layer_norm.$kind, to: ln_final.$kind}
      - under: {from: encoder.layers.$layer., to: transformer.resblocks.$layer.}
        rules:
          - {from: layer_norm$n.$kind, to: ln_$n.$kind}
          - from: [self_attn.q_proj.$kind, self_attn.k_proj.$kind, self_attn.v_proj.$kind]
            to: attn.in_proj_$kind
            do: join
          - {from: self_attn.out_proj.$kind, to: attn.out_proj.$kind}
          - {from: mlp.fc1.$kind, to: mlp.c_fc.$kind}
          - {from: mlp.fc2.$kind, to: mlp.c_proj.$kind}
