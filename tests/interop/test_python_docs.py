"""The examples of docs/reference/python.md, run in order as one program."""

import re

import pytest
import safetensors.torch
import torch
from harness import ROOT


@pytest.mark.filterwarnings("error::tensorferry.FerryWarning")
def test_the_examples_run():
    adapter = {"layers.1.lora_A.weight": torch.randn(2, 8), "layers.1.lora_B.weight": torch.randn(8, 2)}
    safetensors.torch.save_file(adapter, "style.safetensors")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
