# FLUX.1: its transformer alone, as Black Forest Labs publish it, or a whole pipeline in ComfyUI's one file. Sizes and
# prefixes come from the names of whichever side is at hand.
if: >-
  has('$(flux)time_text_embed.text_embedder.linear_1.weight') and has('$(flux)single_transformer_blocks.0.proj_mlp.weight')
  and has('$(flux)x_embedder.weight')
  or has('$(original_flux)vector_in.in_layer.weight') and has('$(original_flux)double_blocks.0.img_mod.lin.weight')
sizes:
  has_other_parts: has('vae.*') or has('text_encoder*')
  flux: >-
    'transformer.' if has('transformer.x_embedder.weight')
    or has('*img_in.weight') and (has_other_parts or has_file('model_index.json')) else ''
  original_flux: >-
    '' if has('img_in.weight') else 'diffusion_model.' if has('diffusion_model.img_in.weight') else
    'model.diffusion_model.' if has('model.diffusion_model.img_in.weight') or has_other_parts else ''
  vae: "'vae.'"
  original_vae: "'vae.'"
  original_clip: "'text_encoders.clip_l.transformer.'"
  width: shape('$(flux)proj_out.weight', 1) or shape('$(original_flux)final_layer.linear.weight', 1)
  mlp_width: >-
    shape('$(flux)single_transformer_blocks.0.proj_mlp.weight', 0)
    or shape('$(original_flux)single_blocks.0.linear1.weight', 0) - 3 * width
  # ComfyUI saves the norms of queries and keys by torch's usual name.
  norm_weight: "'weight' if has('$(original_flux)double_blocks.0.img_attn.norm.key_norm.weight') else 'scale'"
rules:
  - under: {from: $(flux), to: $(original_flux)}
    rules:
      - {from: x_embedder.$kind, to: img_in.$kind}
      - {from: context_embedder.$kind, to: txt_in.$kind}
      - under: {from: time_text_embed.}
        rules:
          - {from: timestep_embedder.linear_1.$kind, to: time_in.in_layer.$kind}
          - {from: timestep_embedder.linear_2.$kind, to: time_in.out_layer.$kind}
          - {from: text_embedder.linear_1.$kind, to: vector_in.in_layer.$kind}
          - {from: text_embedder.linear_2.$kind, to: vector_in.out_layer.$kind}
          - {from: guidance_embedder.linear_1.$kind, to: guidance_in.in_layer.$kind}
          - {from: guidance_embedder.linear_2.$kind, to: guidance_in.out_layer.$kind}
      - under: {from: transformer_blocks.$block., to: double_blocks.$block.}
        rules:
          - {from: norm1.linear.$kind, to: img_mod.lin.$kind}
          - {from: [attn.to_q.$kind, attn.to_k.$kind, attn.to_v.$kind], to: img_attn.qkv.$kind, do: join}
          - {from: attn.norm_q.weight, to: img_attn.norm.query_norm.$norm_weight}
          - {from: attn.norm_k.weight, to: img_attn.norm.key_norm.$norm_weight}
          - {from: attn.to_out.0.$kind, to: img_attn.proj.$kind}
          - {from: ff.net.0.proj.$kind, to: img_mlp.0.$kind}
          - {from: ff.net.2.$kind, to: img_mlp.2.$kind}
          - {from: norm1_context.linear.$kind, to: txt_mod.lin.$kind}
          - {from: [attn.add_q_proj.$kind, attn.add_k_proj.$kind, attn.add_v_proj.$kind], to: txt_attn.qkv.$kind, do: join}
          - {from: attn.norm_added_q.weight, to: txt_attn.norm.query_norm.$norm_weight}
          - {from: attn.norm_added_k.weight, to: txt_attn.norm.key_norm.$norm_weight}
          - {from: attn.to_add_out.$kind, to: txt_attn.proj.$kind}
          - {from: ff_context.net.0.proj.$kind, to: txt_mlp.0.$kind}
          - {from: ff_context.net.2.$kind, to: txt_mlp.2.$kind}
      - under: {from: single_transformer_blocks.$block., to: single_blocks.$block.}
        rules:
          - {from: norm.linear.$kind, to: modulation.lin.$kind}
          - from: [attn.to_q.$kind, attn.to_k.$kind, attn.to_v.$kind, proj_mlp.$kind]
            to: linear1.$kind
            do: {join: {sizes: [width, width, width, mlp_width]}}
          - {from: attn.norm_q.weight, to: norm.query_norm.$norm_weight}
          - {from: attn.norm_k.weight, to: norm.key_norm.$norm_weight}
          - {from: proj_out.$kind, to: linear2.$kind}
      # diffusers has the scale first, and the original the shift.
      - {from: norm_out.linear.$kind, to: final_layer.adaLN_modulation.1.$kind, do: swap_halves}
      - {from: proj_out.$kind, to: final_layer.linear.$kind}
  - include: vae
  - include: clip
  - under: {from: text_encoder_2., to: text_encoders.t5xxl.transformer.}
    keep: [shared.weight, encoder.*]
  # Flux takes CLIP's pooled output without a projection.
  - drop: [text_encoders.$encoder.logit_scale, text_encoders.clip_l.transformer.text_projection.weight]
