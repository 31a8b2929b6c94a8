# The autoencoder of Stable Diffusion and Flux, under the sizes `vae` and `original_vae`.
sizes:
  vae_levels: >-
    count('$(vae)decoder.up_blocks.$n.resnets.0.conv1.weight') or count('$(original_vae)decoder.up.$n.block.0.conv1.weight')
  # The original's attention has 1 x 1 convolutions, though some tools save them as matrices.
  has_matrices: >-
    has('$(original_vae)decoder.mid.attn_1.q.weight') and shape('$(original_vae)decoder.mid.attn_1.q.weight', 2) == null
  # diffusers has renamed the attention's modules, and still loads the old names.
  has_old_names: has('$(vae)decoder.mid_block.attentions.0.query.weight')
  query: "'query' if has_old_names else 'to_q'"
  key: "'key' if has_old_names else 'to_k'"
  value: "'value' if has_old_names else 'to_v'"
  output: "'proj_attn' if has_old_names else 'to_out.0'"
rules:
  - under: {from: $(vae), to: $(original_vae)}
    rules:
      - keep: [quant_conv.$kind, post_quant_conv.$kind]
      # What the autoencoder was trained with.
      - drop: loss.*
      - under: {from: encoder.down_blocks.$level., to: encoder.down.$level.}
        rules:
          - {under: {from: resnets.$block., to: block.$block.}, include: vae_resnet}
          - {from: downsamplers.0.conv.$kind, to: downsample.conv.$kind}
      # The original numbers the decoder's levels from the image inwards.
      - for: {level: vae_levels}
        under: {from: decoder.up_blocks.$level., to: decoder.up.$(vae_levels - 1 - level).}
        rules:
          - {under: {from: resnets.$block., to: block.$block.}, include: vae_resnet}
          - {from: upsamplers.0.conv.$kind, to: upsample.conv.$kind}
      - for: {half: [encoder, decoder]}
        under: $half.
        rules:
          - keep: [conv_in.$kind, conv_out.$kind]
          - {from: conv_norm_out.$kind, to: norm_out.$kind}
          - {for: {block: 2}, under: {from: mid_block.resnets.$block., to: mid.block_$(block + 1).}, include: vae_resnet}
          - under: {from: mid_block.attentions.0., to: mid.attn_1.}
            rules:
              - {from: group_norm.$kind, to: norm.$kind}
              - if: not has_matrices
                from: [$query.weight, $key.weight, $value.weight, $output.weight]
                to: [q.weight, k.weight, v.weight, proj_out.weight]
                do: {unsqueeze: [2, 3]}
              - from: [$query.$kind, $key.$kind, $value.$kind, $output.$kind]
                to: [q.$kind, k.$kind, v.$kind, proj_out.$kind]
