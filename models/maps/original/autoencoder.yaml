# The VAE of Stable Diffusion or Flux, alone.
if: >-
  (has('$(vae)decoder.mid_block.resnets.0.conv1.weight') or has('$(original_vae)decoder.mid.block_1.conv1.weight'))
  and not (has('*time_embed.0.weight') or has('unet.*') or has('*img_in.weight') or has('transformer.*'))
sizes:
  vae: "'vae.' if has('vae.decoder.mid_block.*') or has('*decoder.mid.block_1.conv1.weight') and has_file('model_index.json') else ''"
  original_vae: "'first_stage_model.' if has('first_stage_model.*') else 'vae.' if has('vae.decoder.mid.*') else ''"
rules:
  - include: vae
  - drop: model_ema.*
