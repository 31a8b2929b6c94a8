"""Real quantisers make the input, and their own dequantised weights are the answer."""

import apart
import peft
import pytest
import torch
import transformers
from harness import assert_same_tensors, convert
from packing import save_packed
from safetensors.torch import load_file
from tiny_models import load_whole

pytestmark = pytest.mark.full

BITSANDBYTES = """
import sys, bitsandbytes, torch, transformers
from safetensors.torch import save_file

config = transformers.BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type=sys.argv[1], bnb_4bit_use_double_quant=sys.argv[2] == "nested"
)
model = transformers.AutoModelForCausalLM.from_pretrained("plain", quantization_config=config, device_map="cpu")
model.save_pretrained("packed")
weights = {
    name: bitsandbytes.functional.dequantize_4bit(one.data, one.quant_state) if hasattr(one, "quant_state") else one
    for name, one in model.named_parameters()
}
save_file({name: one.detach().float().contiguous() for name, one in weights.items()}, "expected.safetensors")
"""

INT8 = """
import torch, transformers
from bitsandbytes.functional import int8_vectorwise_dequant
from safetensors.torch import save_file

config = transformers.BitsAndBytesConfig(load_in_8bit=True)
model = transformers.AutoModelForCausalLM.from_pretrained("plain", quantization_config=config, device_map="cpu")
model.save_pretrained("packed")
weights = {
    name: int8_vectorwise_dequant(one.data, one.SCB) if hasattr(one, "SCB") else one
    for name, one in model.named_parameters()
}
save_file({name: one.detach().float().contiguous() for name, one in weights.items()}, "expected.safetensors")
"""

TORCHAO = """
import torch, transformers
from safetensors.torch import save_file
from torchao.quantization import Int8WeightOnlyConfig

config = transformers.TorchAoConfig(Int8WeightOnlyConfig(version=2))
model = transformers.AutoModelForCausalLM.from_pretrained("plain", quantization_config=config, device_map="cpu")
model.save_pretrained("packed")
weights = {name: one.dequantize() if hasattr(one, "qdata") else one for name, one in model.named_parameters()}
save_file({name: one.detach().float().contiguous() for name, one in weights.items()}, "expected.safetensors")
"""

# Scales come from each weight's range, as llm-compressor's plain observer takes them.
COMPRESSED_TENSORS = """
import sys, torch, transformers
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file

model = transformers.AutoModelForCausalLM.from_pretrained("plain")
apply_quantization_config(model, QuantizationConfig(config_groups={sys.argv[1]: ["Linear"]}, ignore=["lm_head"]))
for module in model.modules():
    if not hasattr(module, "quantization_scheme"):
        continue
    weight, (rows, columns) = module.weight.data, module.weight_scale.shape
    blocks = weight.view(rows, len(weight) // rows, columns, -1)
    overall = None
    if hasattr(module, "weight_global_scale"):
        module.weight_global_scale.data = overall = generate_gparam(weight.min(), weight.max())
    ranges = blocks.amin((1, 3)), blocks.amax((1, 3))
    scale, zero = calculate_qparams(*ranges, module.quantization_scheme.weights, global_scale=overall)
    module.weight_scale.data.copy_(scale)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data.copy_(zero)
compressor = ModelCompressor.from_pretrained_model(model)
compressor.compress_model(model)
model.save_pretrained("packed")
compressor.update_config("packed")
compressor.decompress_model(model)
weights = {name: one for name, one in model.state_dict().items() if name.endswith((".weight", ".bias"))}
save_file({name: one.float().contiguous() for name, one in weights.items()}, "expected.safetensors")
"""

RUN_IN_TRANSFORMERS = """
import sys, torch, transformers

for folder in sys.argv[1:]:
    model, info = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values()), info
    torch.save(model(torch.arange(16)[None]).logits.detach(), folder + ".pt")
"""

QLORA = """
import peft, torch, transformers

model = transformers.AutoModelForCausalLM.from_pretrained("packed", device_map="cpu")
config = peft.LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", init_lora_weights=False)
peft.get_peft_model(model, config).save_pretrained("adapter")
"""


@pytest.fixture
def plain():
    """Two layers of a real model, cut to sizes that blocks of 128 divide."""
    model = transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
    sizes = {"hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 1024}
    config = transformers.LlamaConfig(vocab_size=256, num_hidden_layers=2, attention_bias=True, **sizes)
    small = transformers.LlamaForCausalLM(config)
    for name, parameter in small.named_parameters():
        if name in model.state_dict():
            parameter.data = model.state_dict()[name][tuple(map(slice, parameter.shape))].clone()
    small.save_pretrained("plain")


def assert_expands_to_the_expected(rtol=1e-5):
    convert("packed", "out/", "--dtype", "f32")
    torch.testing.assert_close(load_whole("out").state_dict(), load_file("expected.safetensors"), rtol=rtol, atol=1e-8)


@pytest.mark.parametrize(("kind", "scales"), [("nf4", "nested"), ("fp4", "plain")])
def test_bitsandbytes(plain, kind, scales):
    apart.python("-c", BITSANDBYTES, kind, scales, packages="quantisers")
    assert_expands_to_the_expected()


def test_torchao(plain):
    apart.python("-c", TORCHAO, packages="quantisers")
    assert_expands_to_the_expected()


def test_bitsandbytes_int8(plain):
    apart.python("-c", INT8, packages="quantisers")
    assert_expands_to_the_expected()


@pytest.mark.parametrize("preset", ["W4A16", "W4A16_ASYM", "W8A16", "W8A8", "FP8_DYNAMIC", "FP8_BLOCK", "NVFP4A16"])
def test_compressed_tensors(plain, preset):
    apart.python("-c", COMPRESSED_TENSORS, preset, packages="quantisers")
    # It rounds the result of NVFP4 to BF16.
    assert_expands_to_the_expected(rtol=2**-7 if preset.startswith("NVFP4") else 1e-5)


@pytest.mark.parametrize(
    ("ours", "preset", "dtype"),
    [
        ("fp8", "FP8_DYNAMIC", torch.float32),
        ("fp8", "FP8_DYNAMIC", torch.bfloat16),
        ("fp8-block", "FP8_BLOCK", torch.bfloat16),
    ],
)
def test_our_fp8_is_that_of_compressed_tensors_and_runs_in_transformers(plain, ours, preset, dtype):
    load_whole("plain").to(dtype).save_pretrained("plain")
    apart.python("-c", COMPRESSED_TENSORS, preset, packages="quantisers")
    convert("plain", "ours/", "--quantize", ours)
    assert_same_tensors(load_file("ours/model.safetensors"), load_file("packed/model.safetensors"))
    apart.python("-c", RUN_IN_TRANSFORMERS, "ours", "packed", packages="quantisers")
    assert torch.equal(torch.load("ours.pt"), torch.load("packed.pt"))
    assert torch.load("ours.pt").isfinite().all()


def test_a_qlora_fold_is_pefts_adapter_on_the_dequantised_base(plain):
    apart.python("-c", BITSANDBYTES, "nf4", "nested", packages="quantisers")
    apart.python("-c", QLORA, packages="quantisers")
    base = load_whole("plain")
    base.load_state_dict(load_file("expected.safetensors"))
    tokens = torch.arange(16)[None]
    untuned = base(tokens).logits
    expected = peft.PeftModel.from_pretrained(base, "adapter")(tokens).logits
    assert not torch.allclose(untuned, expected, atol=1e-2)
    convert("packed", "out/", "--lora", "adapter")
    torch.testing.assert_close(load_whole("out")(tokens).logits, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("scheme", ["gptq", "awq"])
def test_gptq_and_awq_expand_as_in_their_libraries(scheme):
    save_packed(scheme, "packed", {"layers.0.up": (64, 256), "layers.1.up": (1056, 384)})
    side = apart.HERE / "gptq_awq_side.py"
    apart.python(side, scheme, "packed/model.safetensors", "expected.safetensors", packages="gptq-awq")
    convert("packed", "out/", "--dtype", "f16")
    expected = {name: weight.half() for name, weight in load_file("expected.safetensors").items()}
    torch.testing.assert_close(load_file("out/model.safetensors"), expected, rtol=0, atol=0)
