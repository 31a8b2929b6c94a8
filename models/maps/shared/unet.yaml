# The UNet of Stable Diffusion, under the sizes `unet` and `original_unet`. diffusers groups its blocks by level, and the
# original numbers them through. With two levels that are two blocks deep:
#
#   input_blocks    0        1    2    3            4    5
#   down_blocks     conv_in  0.0  0.1  downsampler  1.0  1.1
#
#   output_blocks   0    1    2                  3    4    5
#   up_blocks       0.0  0.1  0.2 and upsampler  1.0  1.1  1.2
sizes:
  levels: >-
    count('$(unet)down_blocks.$n.resnets.0.conv1.weight') or count('$(original_unet)input_blocks.$n.0.op.weight') + 1
  down_count: >-
    count('$(unet)down_blocks.$m.resnets.$n.conv1.weight') or count('$(original_unet)input_blocks.$n.0.in_layers.2.weight')
  up_count: >-
    count('$(unet)up_blocks.$m.resnets.$n.conv1.weight') or count('$(original_unet)output_blocks.$n.0.in_layers.2.weight')
  depth: down_count // levels
  # Other models have a class's embedding under the name that SDXL uses for its sizes and pooled text.
  is_xl: not has('$(original_unet)input_blocks.1.1.norm.weight') and not has('$(unet)down_blocks.0.attentions.0.norm.weight')
  is_whole: down_count == levels * depth and up_count == levels * (depth + 1)
requires:
  - that: is_whole
    else: the UNet lacks some blocks, or its levels are not equally deep
rules:
  # A fold takes from a map whatever rules apply, and does not ask for its requirements.
  - if: is_whole
    under: {from: $(unet), to: $(original_unet)}
    rules:
      - {from: time_embedding.linear_1.$kind, to: time_embed.0.$kind}
      - {from: time_embedding.linear_2.$kind, to: time_embed.2.$kind}
      - {if: is_xl, from: add_embedding.linear_1.$kind, to: label_emb.0.0.$kind}
      - {if: is_xl, from: add_embedding.linear_2.$kind, to: label_emb.0.2.$kind}
      - {from: conv_in.$kind, to: input_blocks.0.0.$kind}
      - {from: conv_norm_out.$kind, to: out.0.$kind}
      - {from: conv_out.$kind, to: out.2.$kind}

      - for: {level: levels, block: depth}
        under: {from: down_blocks.$level., to: input_blocks.$(level * (depth + 1) + block + 1).}
        rules:
          - {under: {from: resnets.$block., to: "0."}, include: unet_resnet}
          - {under: {from: attentions.$block., to: "1."}, include: unet_attention}
      - for: {level: levels - 1}
        from: down_blocks.$level.downsamplers.0.conv.$kind
        to: input_blocks.$((level + 1) * (depth + 1)).0.op.$kind

      - {under: {from: mid_block.resnets.0., to: middle_block.0.}, include: unet_resnet}
      - {under: {from: mid_block.attentions.0., to: middle_block.1.}, include: unet_attention}
      - {under: {from: mid_block.resnets.1., to: middle_block.2.}, include: unet_resnet}

      - for: {level: levels, block: depth + 1}
        under: {from: up_blocks.$level., to: output_blocks.$(level * (depth + 1) + block).}
        rules:
          - {under: {from: resnets.$block., to: "0."}, include: unet_resnet}
          - {under: {from: attentions.$block., to: "1."}, include: unet_attention}
          # The upsampler follows whatever the level's last block has.
          - if: >-
              block == depth and (has('$(unet)up_blocks.$level.attentions.$block.norm.weight')
              or has('$(original_unet)output_blocks.$(level * (depth + 1) + block).1.norm.weight'))
            from: upsamplers.0.conv.$kind
            to: 2.conv.$kind
          - {if: block == depth, from: upsamplers.0.conv.$kind, to: 1.conv.$kind}
