"""transformers, diffusers and PEFT load the folders that ferry writes."""

import json
import re
from pathlib import Path

import diffusers
import peft
import pytest
import tokenizers
import torch
import transformers
from harness import assert_same_tensors, convert, ferry, refusal
from tiny_models import load_whole, tiny_llama, tiny_pipeline


def cast(model, dtype):
    return {
        name: tensor.to(dtype) if tensor.is_floating_point() else tensor for name, tensor in model.state_dict().items()
    }


def test_an_exported_folder_has_its_tokenizer_and_loads_in_its_new_dtype():
    model = tiny_llama()
    model.save_pretrained("theirs", max_shard_size="20KB")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "hello": 1}, unk_token="?"))
    templates = {"default": "{{ messages[0].content }}", "tools": "tools: {{ messages[0].content }}"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, chat_template=templates).save_pretrained("theirs")
    convert("theirs", "ours", "--dtype", "bf16")
    assert_same_tensors(load_whole("ours").state_dict(), cast(model, torch.bfloat16))
    tokenizer = transformers.AutoTokenizer.from_pretrained("ours")
    assert (tokenizer.encode("hello"), tokenizer.chat_template) == ([1], templates)


def test_nested_configs_follow_a_cast():
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPConfig(text_config=tower | {"vocab_size": 9}, vision_config=tower | {"image_size": 32})
    transformers.CLIPModel(config).save_pretrained("first")
    # Loading gives each nested config a dtype of its own.
    model = transformers.CLIPModel.from_pretrained("first")
    model.save_pretrained("theirs")
    assert json.loads(Path("theirs/config.json").read_text())["text_config"]["dtype"] == "float32"
    convert("theirs", "ours", "--dtype", "f16")
    assert_same_tensors(load_whole("ours", transformers.CLIPModel).state_dict(), cast(model, torch.float16))
    assert transformers.CLIPTextModel.from_pretrained("ours").dtype == torch.float16


@pytest.mark.parametrize("options", [("--max-shard-size", "20kB"), ("--to", "pt")])
def test_an_old_model_in_the_destination_does_not_shadow_the_new_one(options):
    tiny_llama(seed=1).save_pretrained("destination")
    model = tiny_llama(seed=2)
    model.save_pretrained("source")
    convert("source", "destination", "--force", *options)
    assert_same_tensors(load_whole("destination").state_dict(), model.state_dict())


def test_the_tie_flag_is_judged_as_transformers_acts_on_it():
    def flip(folder):
        config = json.loads(Path(folder, "config.json").read_text())
        config["tie_word_embeddings"] ^= True
        Path(folder, "config.json").write_text(json.dumps(config))

    untied = tiny_llama(tie_word_embeddings=False)
    untied.save_pretrained("untied")
    tiny_llama(tie_word_embeddings=True).save_pretrained("tied")
    for folder in ("tied", "untied"):
        ferry("verify", folder)
        flip(folder)
        assert "tie_word_embeddings" in ferry("verify", folder, status=1).stdout

    _, info = transformers.AutoModelForCausalLM.from_pretrained("tied", output_loading_info=True)
    assert set(info["missing_keys"]) == {"lm_head.weight"}
    convert("untied", "mended")
    loaded = load_whole("mended")
    assert not loaded.config.tie_word_embeddings
    assert_same_tensors(loaded.state_dict(), untied.state_dict())


def test_a_peft_folder_stays_one():
    model = peft.get_peft_model(tiny_llama(), peft.LoraConfig(r=2, init_lora_weights=False))
    model.save_pretrained("theirs", safe_serialization=False)
    convert("theirs", "ours")
    assert Path("ours/adapter_model.safetensors").exists()
    assert_same_tensors(peft.PeftModel.from_pretrained(tiny_llama(), "ours").state_dict(), model.state_dict())


@pytest.mark.parametrize("size", ["10kB", "5GB"])
def test_diffusers_loads_a_converted_pipeline_and_its_variant(size):
    plain, half = tiny_pipeline(seed=1), tiny_pipeline(seed=2).to(dtype=torch.float16)
    plain.save_pretrained("theirs", safe_serialization=False)
    half.save_pretrained("theirs", variant="fp16", max_shard_size="20KB")
    convert("theirs", "ours", "--max-shard-size", size)
    assert not list(Path("ours").rglob("*.bin"))
    ferry("verify", "ours")
    for expected, options in ((plain, {"dtype": torch.float32}), (half, {"variant": "fp16", "dtype": torch.float16})):
        loaded = diffusers.DiffusionPipeline.from_pretrained("ours", use_safetensors=True, tokenizer=None, **options)
        for name in ("unet", "vae", "text_encoder"):
            assert_same_tensors(getattr(loaded, name).state_dict(), getattr(expected, name).state_dict())


TINY = {
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "tie_word_embeddings": True,
}
SEQ2SEQ = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
TOKEN_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
TIED_CLASSES = {
    "BartForConditionalGeneration": SEQ2SEQ,
    "BertForMaskedLM": {},
    "BioGptForCausalLM": {},
    "GPT2LMHeadModel": {},
    "GPTNeoXForCausalLM": {},
    "LlamaForCausalLM": {},
    "MixtralForCausalLM": {"num_key_value_heads": 2, "num_local_experts": 3},
    "T5ForConditionalGeneration": {"d_ff": 8},
    "WhisperForConditionalGeneration": SEQ2SEQ | TOKEN_IDS | {"num_mel_bins": 4, "max_source_positions": 4},
}


def tiny_tied(name):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(**TINY | TIED_CLASSES[name])).eval()


@torch.no_grad()
def logits_of(model):
    tokens = torch.arange(3, 11)[None]
    given = torch.arange(32.0).view(1, 4, 8).sin() if model.main_input_name == "input_features" else tokens
    return model(given, **({"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {})).logits


@pytest.mark.parametrize("name", TIED_CLASSES)
def test_ties_follow_the_class(name):
    model = tiny_tied(name)
    model.save_pretrained("theirs")
    torch.save(dict(reversed(model.state_dict().items())), "state.pt")
    assert "warning" not in convert("state.pt", "dropped", "--companions", "theirs", "--tied", "drop")
    assert torch.equal(logits_of(load_whole("dropped", type(model))), logits_of(model))
    ferry("verify", "dropped")

    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter(torch.randn_like(head.weight))
    model.save_pretrained("trained")
    convert("trained", "ours")
    assert torch.equal(logits_of(load_whole("ours", type(model))), logits_of(model))
    ferry("verify", "ours")


@pytest.mark.parametrize(
    ("name", "layers"), [("BertForMaskedLM", "layer"), ("GPT2LMHeadModel", "h"), ("MixtralForCausalLM", "layers")]
)
def test_the_remedy_for_dropped_layers_gives_a_model_that_loads(name, layers):
    model = tiny_tied(name)
    model.save_pretrained("theirs")
    last = ("--exclude", f"*.{layers}.1.*")
    remedy = re.search(r"try --config (\S+);", refusal("theirs", "ours", *last))[1]
    convert("theirs", "ours", *last, "--config", remedy)
    assert load_whole("ours", type(model)).config.num_hidden_layers == 1


def test_an_old_checkpoint_of_the_base_model_alone_is_sound():
    model = tiny_tied("BertForMaskedLM")
    model.save_pretrained("new")
    model.config.save_pretrained("old")
    state = model.bert.state_dict() | {"embeddings.position_ids": torch.arange(4)[None]}
    renamed = {
        key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): one for key, one in state.items()
    }
    torch.save(renamed, "old/pytorch_model.bin")
    ferry("verify", "old")
    convert("old", "ours")
    assert_same_tensors(transformers.BertForMaskedLM.from_pretrained("ours").bert.state_dict(), model.bert.state_dict())
