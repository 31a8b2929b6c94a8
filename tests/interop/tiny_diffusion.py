"""Minute pipelines of Stable Diffusion, SDXL and Flux, and diffusers' own conversions from their original names."""

import inspect
import string

import diffusers
import torch
import transformers
from diffusers.loaders import single_file_utils as converters

WIDTH = 8


def scrambled(pipeline):
    """No two tensors are equal, as norms and biases are at first."""
    with torch.no_grad():
        for part in parts_of(pipeline).values():
            for parameter in part.eval().parameters():
                parameter.add_(0.1 * torch.randn_like(parameter))
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def parts_of(pipeline):
    return {name: part for name, part in pipeline.components.items() if isinstance(part, torch.nn.Module)}


def autoencoder(**settings):
    return diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[4, 8, 8],
        norm_num_groups=2,
        **settings,
    )


def clip(kind=transformers.CLIPTextModel, width=WIDTH):
    sizes = {"hidden_size": width, "projection_dim": width, "intermediate_size": 12, "num_attention_heads": 2}
    tokens = {"vocab_size": 64, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    return kind(transformers.CLIPTextConfig(num_hidden_layers=2, **sizes, **tokens))


def tokenizer():
    words = [
        "<|startoftext|>",
        "<|endoftext|>",
        *(letter + end for end in ["", "</w>"] for letter in string.ascii_lowercase),
    ]
    return transformers.CLIPTokenizer({word: at for at, word in enumerate(words)}, [], model_max_length=8)


def unet(has_attention, **settings):
    return diffusers.UNet2DConditionModel(
        down_block_types=["CrossAttnDownBlock2D" if has else "DownBlock2D" for has in has_attention],
        up_block_types=["CrossAttnUpBlock2D" if has else "UpBlock2D" for has in reversed(has_attention)],
        block_out_channels=[4] + [8] * (len(has_attention) - 1),
        norm_num_groups=2,
        attention_head_dim=2,
        sample_size=8,
        **settings,
    )


def stable_diffusion(**settings):
    """With the four levels of the real one, whose blocks' numbers reach two digits."""
    torch.manual_seed(0)
    return scrambled(
        diffusers.StableDiffusionPipeline(
            unet=unet([True, True, True, False], cross_attention_dim=WIDTH, **settings),
            vae=autoencoder(),
            text_encoder=clip(),
            tokenizer=tokenizer(),
            scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )
    )


def sdxl():
    torch.manual_seed(0)
    added = {"addition_embed_type": "text_time", "addition_time_embed_dim": 2}
    return scrambled(
        diffusers.StableDiffusionXLPipeline(
            unet=unet(
                [False, True, True],
                cross_attention_dim=WIDTH + 12,
                transformer_layers_per_block=[1, 1, 2],
                use_linear_projection=True,
                projection_class_embeddings_input_dim=12 + 6 * 2,
                **added,
            ),
            vae=autoencoder(),
            text_encoder=clip(),
            text_encoder_2=clip(transformers.CLIPTextModelWithProjection, 12),
            tokenizer=tokenizer(),
            tokenizer_2=tokenizer(),
            scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        )
    )


def flux():
    torch.manual_seed(0)
    t5 = transformers.T5Config(vocab_size=64, d_model=12, d_ff=8, d_kv=4, num_layers=1, num_heads=2)
    return scrambled(
        diffusers.FluxPipeline(
            transformer=diffusers.FluxTransformer2DModel(
                in_channels=16,
                num_layers=2,
                num_single_layers=2,
                attention_head_dim=8,
                num_attention_heads=2,
                joint_attention_dim=12,
                pooled_projection_dim=WIDTH,
                guidance_embeds=True,
                axes_dims_rope=[2, 2, 4],
            ),
            vae=autoencoder(use_quant_conv=False, use_post_quant_conv=False, shift_factor=0.1),
            text_encoder=clip(),
            text_encoder_2=transformers.T5EncoderModel(t5),
            tokenizer=tokenizer(),
            tokenizer_2=tokenizer(),
            scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        )
    )


def image_of(pipeline):
    pipeline.set_progress_bar_config(disable=True)
    settings = {"max_sequence_length": 8} if isinstance(pipeline, diffusers.FluxPipeline) else {}
    generator = torch.Generator().manual_seed(0)
    made = pipeline(
        "a cat", height=32, width=32, num_inference_steps=1, generator=generator, output_type="pt", **settings
    )
    return made.images


def convert_flux(tensors, width):
    """diffusers' converter, with the width that it has as a constant set to the model's."""
    source = inspect.getsource(converters.convert_flux_transformer_checkpoint_to_diffusers)
    assert "inner_dim = 3072" in source
    scope = {"torch": torch}
    exec(source.replace("inner_dim = 3072", f"inner_dim = {width}"), scope)
    return scope["convert_flux_transformer_checkpoint_to_diffusers"](dict(tensors))
