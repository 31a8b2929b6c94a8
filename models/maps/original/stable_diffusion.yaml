# Stable Diffusion 1 and SDXL: a whole pipeline, or its UNet alone. Sizes and prefixes come from the names of whichever
# side is at hand.
if: has('$(unet)time_embedding.linear_1.weight') or has('$(original_unet)time_embed.0.weight')
sizes:
  is_pipeline: >-
    has('unet.conv_in.weight') or has('first_stage_model.*') or has('cond_stage_model.*') or has('conditioner.*')
    or has('$(original_unet)time_embed.0.weight') and has_file('model_index.json')
  unet: "'unet.' if is_pipeline else ''"
  original_unet: >-
    '' if has('time_embed.0.weight') else
    'diffusion_model.' if has('diffusion_model.time_embed.0.weight') else 'model.diffusion_model.'
  vae: "'vae.'"
  original_vae: "'first_stage_model.'"
  has_two_encoders: has('text_encoder_2.*') or has('conditioner.*')
  original_clip: "'conditioner.embedders.0.transformer.' if has_two_encoders else 'cond_stage_model.transformer.'"
requires:
  # Only SD 2 has one text encoder and linear projections around its attention.
  - that: >-
      not has('cond_stage_model.model.*') and (has_two_encoders or not has('text_encoder.*')
      or shape('unet.mid_block.attentions.0.proj_in.weight', 3) != null)
    else: the text encoder of Stable Diffusion 2 is not handled; its UNet and its VAE can be converted one by one
  - that: not has('conditioner.embedders.0.model.*') and (has('text_encoder.*') or not has('text_encoder_2.*'))
    else: the text encoder of SDXL's refiner is not handled; its UNet and its VAE can be converted one by one
rules:
  - include: unet
  - include: vae
  - include: clip
  - under: {from: text_encoder_2., to: conditioner.embedders.1.model.}
    include: open_clip
  # A single file has no place for the first. The others are the state of training, or follow from the scheduler's config.
  - drop: [safety_checker.*, model_ema.*, logvar, denoiser.sigmas, model_sampling.sigmas, model_sampling.log_sigmas]
  - drop: [betas, alphas_cumprod, alphas_cumprod_prev, sqrt_alphas_cumprod, sqrt_one_minus_alphas_cumprod]
  - drop: [log_one_minus_alphas_cumprod, sqrt_recip_alphas_cumprod, sqrt_recipm1_alphas_cumprod]
  - drop: [posterior_variance, posterior_log_variance_clipped, posterior_mean_coef1, posterior_mean_coef2]
