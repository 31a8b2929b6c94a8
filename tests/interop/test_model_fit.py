"""Models whose weights depend on a switch of their config: the sound ones convert, and the others do not."""

import pytest
import torch
import transformers
from harness import convert, ferry, refusal
from tiny_models import load_whole

pytestmark = pytest.mark.filterwarnings("ignore")

ENCODER = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
PAIR = {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 8)]
} | {"d_model": 16, "pad_token_id": 0, "decoder_start_token_id": 0}


def made(name, **settings):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**settings))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("FSMTForConditionalGeneration", PAIR | {"langs": ["en", "ru"], "src_vocab_size": 50, "tgt_vocab_size": 40}),
        (
            "MarianMTModel",
            PAIR | {"vocab_size": 50, "decoder_vocab_size": 40, "share_encoder_decoder_embeddings": False},
        ),
        ("Dinov2Model", ENCODER | {"use_mask_token": False}),
        ("DebertaV2Model", ENCODER | {"vocab_size": 50, "embedding_size": 8}),
        ("Qwen2ForCausalLM", ENCODER | {"vocab_size": 50, "num_key_value_heads": 2, "head_dim": 12}),
    ],
)
def test_a_sound_model_converts_whatever_its_switches(name, settings):
    model = made(name, **settings)
    model.save_pretrained("base")
    assert "warning" not in convert("base", "out/")
    ferry("verify", "out")
    load_whole("out", type(model))


@pytest.mark.parametrize("name", ["BertForSequenceClassification", "RobertaForSequenceClassification"])
def test_a_head_has_a_row_for_each_label(name):
    made(name, **ENCODER, vocab_size=50).save_pretrained("base")
    model = made(name, **ENCODER, vocab_size=50, num_labels=3)
    torch.save(model.state_dict(), "three.pt")
    assert "--config num_labels=3" in refusal("three.pt", "out/", "--companions", "base")
    convert("three.pt", "out/", "--companions", "base", "--config", "num_labels=3")
    assert load_whole("out", type(model)).config.num_labels == 3


def test_a_classifier_needs_its_pooler():
    made("BertForSequenceClassification", **ENCODER, vocab_size=50).save_pretrained("base")
    convert("base", "out/", "--exclude", "*pooler*", "--partial")
    said = ferry("verify", "out", status=1)
    assert "bert.pooler.dense.weight" in said.stdout + said.stderr


def test_a_bin_file_is_the_reference_for_what_a_switch_decides():
    model = made("T5ForConditionalGeneration", d_model=16, d_ff=8, d_kv=8, num_layers=1, num_heads=2, vocab_size=50)
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained("base")
    torch.save(model.state_dict(), "base/pytorch_model.bin")
    assert "DenseReluDense.wi.weight" in refusal("base", "out/", "--exclude", "*.wi.*")
    convert("base", "out/", "--tied", "drop")
    load_whole("out", type(model))
