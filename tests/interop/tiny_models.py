"""Small random models, and the checkpoints that training them leaves."""

import warnings

import diffusers
import peft
import torch
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict


def tiny_llama(seed=0, **settings):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | {"vocab_size": 99} | settings)).eval()


def tiny_qwen2(seed=0, layers=3):
    torch.manual_seed(seed)
    config = transformers.Qwen2Config(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    return transformers.Qwen2ForCausalLM(config)


def tiny_pipeline(seed=0):
    torch.manual_seed(seed)
    blocks = {"block_out_channels": [8], "norm_num_groups": 2, "layers_per_block": 1}
    unet = diffusers.UNet2DConditionModel(
        down_block_types=["CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D"],
        cross_attention_dim=8,
        attention_head_dim=2,
        **blocks,
    )
    text = transformers.CLIPTextConfig(
        vocab_size=9, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    return diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(**blocks),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=None,
        unet=unet,
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def load_whole(folder, model_class=transformers.AutoModelForCausalLM, **options):
    """Load with no missing, unexpected or mismatched key."""
    model, info = model_class.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(info.values()), info
    return model


def save_dcp(state, folder):
    with warnings.catch_warnings(action="ignore"):
        dcp.save(state, checkpoint_id=folder, no_dist=True)


def train_one_step(model, folder):
    """Save the model, wrapped as DDP wraps it, and AdamW's state as a DCP checkpoint, and return them."""
    wrapper = torch.nn.ModuleDict({"module": model})
    optimizer = torch.optim.AdamW(wrapper.parameters(), lr=1e-4)
    tokens = torch.arange(8)[None]
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    state = {"model": wrapper.state_dict(), "optimizer": get_optimizer_state_dict(wrapper, optimizer), "step": 1}
    save_dcp(state, folder)
    return state


def add_adapter(model, folder):
    """Put a LoRA adapter that changes the outputs into the model, and save it."""
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    adapted.save_pretrained(folder)
    return adapted
