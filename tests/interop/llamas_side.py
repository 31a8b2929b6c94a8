"""Runs in an interpreter that has llama-models, mistral-inference and torchtitan: llamas_side.py LIBRARY FOLDER...

Each folder has hf/config.json, tokens.pt and ours/, which ferry wrote. The library loads that, and leaves logits.pt and
its own save of the model, theirs/. Where a library's attention kernel needs a GPU, torch's stands in for it.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing


def causal_attention(query, key, value, scale=None):
    """Takes and gives [tokens, heads, size]."""
    heads_first = (tensor.transpose(0, 1) for tensor in (query, key, value))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(*heads_first, is_causal=True, scale=scale, enable_gqa=True).transpose(0, 1).contiguous()


def meta_rank(rank, store, folders):
    """Meta's own loader cuts the one file in two."""
    from fairscale.nn.model_parallel.initialize import initialize_model_parallel
    from llama_models.checkpoint import maybe_reshard_state_dict
    from llama_models.llama3.args import ModelArgs
    from llama_models.llama3.model import Transformer

    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    initialize_model_parallel(2)
    for folder in folders:
        args = ModelArgs(**json.loads((folder / "ours/params.json").read_text()), max_batch_size=1, max_seq_len=64)
        state = maybe_reshard_state_dict(list((folder / "ours").glob("*.pth")), args.n_kv_heads)
        torch.set_default_dtype(torch.float32)
        model = Transformer(args)
        model.load_state_dict(state)
        logits = model(torch.load(folder / "tokens.pt"), 0)
        (folder / "theirs").mkdir(exist_ok=True)
        torch.save(model.state_dict(), folder / f"theirs/consolidated.{rank:02d}.pth")
        if rank == 0:
            torch.save(logits, folder / "logits.pt")
            shutil.copy(folder / "ours/params.json", folder / "theirs")


def meta(folders):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(meta_rank, (Path(scratch) / "store", folders), 2, start_method="fork")


def mistral(folders):
    kernels = mock.MagicMock()
    kernels.memory_efficient_attention = lambda query, key, value, _: causal_attention(query[0], key[0], value[0])
    sys.modules |= dict.fromkeys(
        ["xformers", "xformers.ops", "xformers.ops.fmha", "xformers.ops.fmha.attn_bias"], kernels
    )
    from mistral_inference.transformer import Transformer

    for folder in folders:
        model = Transformer.from_folder(folder / "ours", device="cpu")
        tokens = torch.load(folder / "tokens.pt")[0]
        torch.save(model(tokens, [len(tokens)])[None].detach(), folder / "logits.pt")
        (folder / "theirs").mkdir()
        state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        safetensors.torch.save_file(state, folder / "theirs/consolidated.safetensors")
        shutil.copy(folder / "ours/params.json", folder / "theirs")


def torchtitan_config(config):
    from torchtitan.models.common import ComplexRoPE, CosSinRoPE, Embedding, Linear, RMSNorm
    from torchtitan.models.llama3 import flavors as llama
    from torchtitan.models.qwen3 import flavors as qwen

    dim, vocabulary = config["hidden_size"], config["vocab_size"]
    rope = {"dim": config["head_dim"], "max_context_length": 64, "theta": config["rope_parameters"]["rope_theta"]}
    sizes = {
        "n_layers": config["num_hidden_layers"],
        "dim": dim,
        "n_heads": config["num_attention_heads"],
        "n_kv_heads": config["num_key_value_heads"],
        "attn_backend": "flex",
        "enable_sp": False,
    }
    if config["model_type"] == "llama":
        scaling = "llama" if config["rope_parameters"]["rope_type"] == "llama3" else "none"
        rotation = ComplexRoPE.Config(**rope, scaling=scaling)
        layers = llama._build_llama3_layers(**sizes, hidden_dim=config["intermediate_size"], rope=rotation)
    else:
        sizes |= {"head_dim": config["head_dim"], "rope": CosSinRoPE.Config(**rope)}
        if config["model_type"] == "qwen3":
            layers = qwen._build_qwen3_layers(**sizes, hidden_dim=config["intermediate_size"])
        else:
            layers = qwen._build_qwen3_moe_layers(
                **sizes,
                moe_hidden_dim=config["moe_intermediate_size"],
                num_experts=config.get("num_local_experts") or config["num_experts"],
                top_k=config["num_experts_per_tok"],
                enable_ep=False,
            )
    return (llama.Llama3Model if config["model_type"] == "llama" else qwen.Qwen3Model).Config(
        max_context_length=64,
        dim=dim,
        vocab_size=vocabulary,
        enable_weight_tying=config["tie_word_embeddings"],
        tok_embeddings=Embedding.Config(num_embeddings=vocabulary, embedding_dim=dim),
        norm=RMSNorm.Config(normalized_shape=dim, eps=config["rms_norm_eps"]),
        lm_head=Linear.Config(in_features=dim, out_features=vocabulary),
        layers=layers,
    )


def torchtitan(folders):
    # This optional kind of expert needs a nightly torch.
    sys.modules["torchtitan.models.common.dist_moe"] = mock.MagicMock()
    from torchtitan.components.checkpointer.base import ModelWrapper
    from torchtitan.models.common.attention.attention import FlexInnerAttention

    FlexInnerAttention.forward = lambda _, query, key, value, scale, **__: causal_attention(query, key, value, scale)
    for folder in folders:
        model = torchtitan_config(json.loads((folder / "hf/config.json").read_text())).build().eval()
        wrapper = ModelWrapper(model)
        state = wrapper.state_dict()
        dcp.load(state, checkpoint_id=folder / "ours")
        wrapper.load_state_dict(state)
        tokens = torch.load(folder / "tokens.pt")[0]
        with torch.no_grad():
            torch.save(model(tokens, torch.arange(len(tokens)))[None], folder / "logits.pt")
        moments = {f"state.{name}.exp_avg": torch.zeros_like(tensor) for name, tensor in state.items()}
        trainer = {"optimizer": moments, "train_state": {"step": 7}}
        dcp.save(wrapper.state_dict() | trainer, checkpoint_id=folder / "theirs")


if __name__ == "__main__":
    {"meta": meta, "mistral": mistral, "torchtitan": torchtitan}[sys.argv[1]]([Path(name) for name in sys.argv[2:]])
