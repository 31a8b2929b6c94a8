"""Models in the layouts of trainers, column views, and a checkpoint with the shapes of DeepSeek-V3 in sparse files.

usage: inputs_layouts.py NAME LAYERS PATH
"""

import itertools
import json
import math
import struct
import sys
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from inputs import HIDDEN, VOCABULARY, WIDTH
from safetensors.torch import save_file
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import SavePlan, TensorWriteData, WriteItem, WriteItemType

HEADS, KEY_HEADS, HEAD = 32, 8, 64
KEY_ROWS = KEY_HEADS * HEAD
EXPERTS, EXPERT_ROWS = 16, 768
RANKS = 2
# A dry run fails unless the disk has room for the result, so DeepSeek's matrices and their blocks are this much smaller
# along both axes. The numbers of tensors, scales and pieces are the real ones.
SHRINK = 16

Shape = tuple[int, ...]
Shapes = dict[str, Shape]


def weights(shapes: Shapes) -> dict[str, torch.Tensor]:
    """Random BF16 values that repeat, since drawing a billion would take longer than the benchmark."""
    torch.manual_seed(0)
    noise = torch.empty(1_000_003, dtype=torch.bfloat16).normal_(std=0.02)
    counts = {name: math.prod(shape) for name, shape in shapes.items()}
    drawn = noise.repeat(max(counts.values()) // len(noise) + 1)
    return {name: drawn[: counts[name]].view(shape).clone() for name, shape in shapes.items()}


def numbered(prefix: str, count: int, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{number}.{name}": shape for number in range(count) for name, shape in shapes.items()}


def feed_forward(prefix: str, rows: int, width: int) -> Shapes:
    shapes = {"gate": (rows, width), "up": (rows, width), "down": (width, rows)}
    return {f"{prefix}{name}_proj.weight": shape for name, shape in shapes.items()}


def experts(count: int, rows: int, width: int, is_fused: bool) -> Shapes:
    if is_fused:
        return {"mlp.experts.gate_up_proj": (count, 2 * rows, width), "mlp.experts.down_proj": (count, width, rows)}
    return numbered("mlp.experts", count, feed_forward("", rows, width))


def outside_layers(vocabulary: int, width: int) -> Shapes:
    table = (vocabulary, width)
    return {"model.embed_tokens.weight": table, "model.norm.weight": (width,), "lm_head.weight": table}


def decoder(layers: int, rest_of_layer: Shapes) -> Shapes:
    rows = {"q": WIDTH, "k": KEY_ROWS, "v": KEY_ROWS, "o": WIDTH}
    layer: Shapes = {f"self_attn.{name}_proj.weight": (count, WIDTH) for name, count in rows.items()}
    layer |= {"input_layernorm.weight": (WIDTH,), "post_attention_layernorm.weight": (WIDTH,)}
    return outside_layers(VOCABULARY, WIDTH) | numbered("model.layers", layers, layer | rest_of_layer)


def save_model(folder: Path, shapes: Shapes, **config: object) -> None:
    folder.mkdir()
    save_file(weights(shapes), folder / "model.safetensors")
    config |= {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "vocab_size": VOCABULARY, "head_dim": HEAD}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))


def save_mixture(folder: Path, layers: int, is_fused: bool) -> None:
    rest: Shapes = {"self_attn.q_norm.weight": (HEAD,), "self_attn.k_norm.weight": (HEAD,)}
    rest |= {"mlp.gate.weight": (EXPERTS, WIDTH)} | experts(EXPERTS, EXPERT_ROWS, WIDTH, is_fused)
    sizes = {"num_hidden_layers": layers, "num_experts": EXPERTS, "moe_intermediate_size": EXPERT_ROWS}
    save_model(folder, decoder(layers, rest), model_type="qwen3_moe", architectures=["Qwen3MoeForCausalLM"], **sizes)


class GridPlanner(dcp.DefaultSavePlanner):
    """Has one process save the pieces that a trainer's ranks would: so many equal ones along each axis."""

    def __init__(self, grids: Shapes) -> None:
        super().__init__()
        self.grids = grids

    def create_local_plan(self) -> SavePlan:
        items = []
        for name, tensor in self.state_dict.items():
            extent = torch.Size(size // count for size, count in zip(tensor.shape, self.grids[name], strict=True))
            for origin in itertools.product(*map(range, [0] * tensor.dim(), tensor.shape, extent)):
                chunk = ChunkStorageMetadata(torch.Size(origin), extent)
                data = TensorWriteData(chunk, TensorProperties.create_from_tensor(tensor), tensor.shape)
                items.append(WriteItem(MetadataIndex(name, origin), WriteItemType.SHARD, tensor_data=data))
        self.plan = SavePlan(items, planner_data=self.mappings)
        return self.plan

    def resolve_data(self, write_item: WriteItem) -> torch.Tensor:
        assert write_item.tensor_data is not None
        chunk = write_item.tensor_data.chunk
        box = tuple(slice(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True))
        return self.state_dict[write_item.index.fqn][box].contiguous()


def save_pieces(folder: Path, shapes: Shapes, grids: Shapes) -> None:
    writer = dcp.FileSystemWriter(folder, thread_count=RANKS, sync_files=False)
    dcp.save(weights(shapes), storage_writer=writer, planner=GridPlanner(grids), no_dist=True)


def save_megatron(folder: Path, layers: int) -> None:
    """Tensor parallel, with a piece for each layer, and gate and up apart."""
    stacked = {
        "self_attention.linear_qkv.layer_norm_weight": ((WIDTH,), (1,)),
        "self_attention.linear_qkv.weight": ((WIDTH + 2 * KEY_ROWS, WIDTH), (RANKS, 1)),
        "self_attention.linear_proj.weight": ((WIDTH, WIDTH), (1, RANKS)),
        "mlp.linear_fc1.layer_norm_weight": ((WIDTH,), (1,)),
        "mlp.linear_fc1.weight": ((2 * HIDDEN, WIDTH), (2 * RANKS, 1)),
        "mlp.linear_fc2.weight": ((WIDTH, HIDDEN), (1, RANKS)),
    }
    shapes: Shapes = {"decoder.final_layernorm.weight": (WIDTH,)}
    grids: Shapes = {"decoder.final_layernorm.weight": (1,)}
    for name in ("embedding.word_embeddings.weight", "output_layer.weight"):
        shapes[name], grids[name] = (VOCABULARY, WIDTH), (RANKS, 1)
    for name, (shape, grid) in stacked.items():
        shapes[f"decoder.layers.{name}"], grids[f"decoder.layers.{name}"] = (layers, *shape), (layers, *grid)
    save_pieces(folder, shapes, grids)


def save_torchtitan(folder: Path, layers: int) -> None:
    """Cut along the first axis, as FSDP does."""
    layer: Shapes = {
        "attention.qkv_linear.wqkv.weight": (WIDTH + 2 * KEY_ROWS, WIDTH),
        "attention.wo.weight": (WIDTH, WIDTH),
        "feed_forward.w13.weight": (2, HIDDEN, WIDTH),
        "feed_forward.w2.weight": (WIDTH, HIDDEN),
        "attention_norm.weight": (WIDTH,),
        "ffn_norm.weight": (WIDTH,),
    }
    shapes = {"tok_embeddings.weight": (VOCABULARY, WIDTH), "norm.weight": (WIDTH,)} | numbered("layers", layers, layer)
    shapes["lm_head.weight"] = (VOCABULARY, WIDTH)
    save_pieces(folder, shapes, {name: (RANKS, *[1] * (len(shape) - 1)) for name, shape in shapes.items()})


def deepseek_shapes(is_fused: bool) -> Shapes:
    width = 7168
    common: Shapes = {
        "self_attn.q_a_proj.weight": (1536, width),
        "self_attn.q_a_layernorm.weight": (1536,),
        "self_attn.q_b_proj.weight": (24576, 1536),
        "self_attn.kv_a_proj_with_mqa.weight": (576, width),
        "self_attn.kv_a_layernorm.weight": (512,),
        "self_attn.kv_b_proj.weight": (32768, 512),
        "self_attn.o_proj.weight": (width, 16384),
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
    }
    dense = common | feed_forward("mlp.", 18432, width)
    mixture = common | {"mlp.gate.weight": (256, width), "mlp.gate.e_score_correction_bias": (256,)}
    mixture |= feed_forward("mlp.shared_experts.", 2048, width) | experts(256, 2048, width, is_fused)
    shapes = outside_layers(129280, width)
    for layer in range(61):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in (dense if layer < 3 else mixture).items()}
    return {
        name: (*shape[:-2], *(size // SHRINK for size in shape[-2:])) if name.endswith(("weight", "proj")) else shape
        for name, shape in shapes.items()
    }


def save_sparse(path: Path, tensors: list[tuple[str, str, Shape]]) -> None:
    header, end = {}, 0
    for name, dtype, shape in tensors:
        begin, end = end, end + math.prod(shape) * {"F8_E4M3": 1, "BF16": 2, "F32": 4}[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


def save_deepseek(folder: Path, is_fused: bool) -> None:
    """As published, in FP8 with block scales, or fused in BF16. The files have headers and no data."""
    tensors: list[tuple[str, str, Shape]] = []
    block = 128 // SHRINK
    for name, shape in deepseek_shapes(is_fused).items():
        is_quantised = "_proj" in name and not is_fused
        tensors.append((name, "F8_E4M3" if is_quantised else "BF16", shape))
        if is_quantised:
            tensors.append((f"{name}_scale_inv", "F32", tuple(math.ceil(size / block) for size in shape)))
    folder.mkdir()
    weight_map: dict[str, str] = {}
    count = 163
    for index in range(count):
        file = f"model-{index + 1:05}-of-{count:06}.safetensors"
        held = tensors[index * len(tensors) // count : (index + 1) * len(tensors) // count]
        save_sparse(folder / file, held)
        weight_map |= {name: file for name, _, _ in held}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    config: dict[str, object] = {"model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"]}
    config |= {"num_hidden_layers": 61, "n_routed_experts": 256, "tie_word_embeddings": False}
    if not is_fused:
        config["quantization_config"] = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [block, block]}
    (folder / "config.json").write_text(json.dumps(config))


def save_columns(path: Path, side: int) -> None:
    torch.manual_seed(0)
    torch.save({f"column.{index}": view for index, view in enumerate(torch.rand(side, side).unbind(1))}, path)


def make(name: str, layers: int, path: Path) -> None:
    """In BF16 the dense models have twice the layers, for about the size of the other inputs."""
    if name == "llama":
        shapes = decoder(2 * layers, feed_forward("mlp.", HIDDEN, WIDTH))
        save_model(path, shapes, model_type="llama", architectures=["LlamaForCausalLM"], num_hidden_layers=2 * layers)
    elif name == "llama-megatron":
        save_megatron(path, 2 * layers)
    elif name == "llama-torchtitan":
        save_torchtitan(path, 2 * layers)
    elif name.startswith("mixture"):
        save_mixture(path, layers, name.endswith("-fused"))
    elif name.startswith("deepseek"):
        save_deepseek(path, name.endswith("-fused"))
    else:
        save_columns(path, int(name.removeprefix("columns-").removesuffix(".pt")))


if __name__ == "__main__":
    make(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
