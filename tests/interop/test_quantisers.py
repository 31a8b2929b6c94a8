"""Real quantisers make the input, and their own dequantised weights are the answer."""

import apart
import pytest
import torch
import transformers
from harness import convert
from safetensors.torch import load_file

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


@pytest.fixture
def plain():
    torch.manual_seed(0)
    config = transformers.Qwen2Config(
        vocab_size=128,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
    )
    transformers.Qwen2ForCausalLM(config).save_pretrained("plain")


def assert_expands_to_the_expected():
    convert("packed", "out/", "--dtype", "f32")
    model, info = transformers.AutoModelForCausalLM.from_pretrained("out", output_loading_info=True)
    assert not any(info.values()), info
    torch.testing.assert_close(model.state_dict(), load_file("expected.safetensors"), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(("kind", "scales"), [("nf4", "nested"), ("fp4", "plain")])
def test_bitsandbytes(plain, kind, scales):
    apart.python("-c", BITSANDBYTES, kind, scales, packages="quantisers")
    assert_expands_to_the_expected()


def test_torchao(plain):
    apart.python("-c", TORCHAO, packages="quantisers")
    assert_expands_to_the_expected()
