"""A Llama in base/ and an adapter for it in adapter/, written by transformers and PEFT.

usage: lora_inputs.py lora-DTYPE LAYERS PATH
"""

import sys
from pathlib import Path

import torch
from inputs import HIDDEN, VOCABULARY, WIDTH
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM


def make(dtype: torch.dtype, layers: int, path: Path) -> None:
    """BF16 gets twice the layers, so that both are about as large as the other inputs."""
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_hidden_layers=layers * 4 // dtype.itemsize,
        num_attention_heads=32,
        num_key_value_heads=4,
    )
    torch.manual_seed(0)
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    weights = {name: torch.empty(one.shape).normal_(std=0.02).to(dtype) for name, one in model.state_dict().items()}
    model.load_state_dict(weights, assign=True)
    model.save_pretrained(path / "base")
    adapter = LoraConfig(r=32, lora_alpha=64, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(model, adapter).save_pretrained(str(path / "adapter"))


if __name__ == "__main__":
    make(getattr(torch, sys.argv[1].removeprefix("lora-")), int(sys.argv[2]), Path(sys.argv[3]))
