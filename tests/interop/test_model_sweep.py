"""Minute models of many transformers classes, each converted, cast, rid of its ties and tuned by an adapter."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from harness import convert, refusal
from safetensors.torch import load_file
from tiny_models import load_whole
from torch import nn
from transformers.pytorch_utils import Conv1D

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

WIDTH = 16
VOCABULARY = 40
IMAGE_TOKEN = VOCABULARY - 1

# A config, and each config within it, takes those of these settings that it has.
SIZES = {
    key: size
    for size, keys in [
        (VOCABULARY, ["vocab_size"]),
        (WIDTH, ["hidden_size", "d_model", "n_embd", "dim", "word_embed_proj_dim", "embedding_size", "projection_dim"]),
        (WIDTH, ["pooler_hidden_size", "true_hidden_size"]),
        (24, ["intermediate_size", "d_ff", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim", "hidden_dim", "n_inner"]),
        (24, ["moe_intermediate_size", "ffn_hidden_size", "dff"]),
        (1, ["num_hidden_layers", "num_layers", "n_layer", "n_layers", "encoder_layers", "decoder_layers"]),
        (1, ["num_decoder_layers"]),
        (2, ["num_attention_heads", "num_key_value_heads", "num_heads", "n_head", "n_heads"]),
        (2, ["encoder_attention_heads", "decoder_attention_heads"]),
        (2, ["num_local_experts", "num_experts", "num_experts_per_tok"]),
        (8, ["head_dim", "d_kv", "image_size"]),
        (4, ["patch_size", "rotary_dim"]),
        (32, ["max_position_embeddings", "n_positions"]),
        (0, ["pad_token_id", "decoder_start_token_id"]),
        (1, ["bos_token_id"]),
        (2, ["eos_token_id"]),
    ]
    for key in keys
}


def minute_config(kind, settings):
    usual = kind()
    made = {key: size for key, size in SIZES.items() if key in usual.to_dict()}
    for key in kind.sub_configs:
        if getattr(usual, key) is not None:
            made[key] = minute_config(type(getattr(usual, key)), settings.get(key, {})).to_dict()
    return kind(**settings | made | {key: value for key, value in settings.items() if key not in kind.sub_configs})


def pair_config(kind, encoder):
    """An encoder of Linear layers with a decoder of Conv1D layers."""
    decoder = minute_config(transformers.GPT2Config, {})
    return kind.from_encoder_decoder_configs(minute_config(encoder, {}), decoder, pad_token_id=0)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


TOKENS = torch.arange(3, 11)[None]
TEXT = {"input_ids": TOKENS}
DECODER = {"decoder_input_ids": TOKENS + 9}
IMAGE = {"pixel_values": noise(1, 3, 8, 8)}
WAVE = {"input_values": noise(1, 64)}
TEXT_WITH_IMAGE = IMAGE | {"input_ids": torch.cat([torch.full((1, 4), IMAGE_TOKEN), TOKENS], 1)}

TIED = {"tie_word_embeddings": True}
WAVE_SIZES = {
    "conv_dim": [8, 8],
    "conv_stride": [2, 2],
    "conv_kernel": [3, 3],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
SPEECH_SIZES = {"max_source_positions": 8, "max_target_positions": 16}

# Each class with its inputs, and its config or what that needs besides SIZES.
CLASSES = {
    # Causal
    "LlamaForCausalLM": (TEXT, TIED),
    "MistralForCausalLM": (TEXT, {}),
    "Qwen2ForCausalLM": (TEXT, TIED),
    "Qwen3ForCausalLM": (TEXT, TIED),
    "GemmaForCausalLM": (TEXT, {}),
    "Gemma2ForCausalLM": (TEXT, {}),
    "Gemma3ForCausalLM": (TEXT, {}),
    "PhiForCausalLM": (TEXT, {}),
    "Phi3ForCausalLM": (TEXT, {}),
    "CohereForCausalLM": (TEXT, {}),
    "Olmo2ForCausalLM": (TEXT, {}),
    "Starcoder2ForCausalLM": (TEXT, {}),
    "GPT2LMHeadModel": (TEXT, {}),
    "OpenAIGPTLMHeadModel": (TEXT, {}),
    "GPTBigCodeForCausalLM": (TEXT, {}),
    "GPTJForCausalLM": (TEXT, {}),
    "GPTNeoXForCausalLM": (TEXT, {}),
    "OPTForCausalLM": (TEXT, {}),
    "BloomForCausalLM": (TEXT, {}),
    "BioGptForCausalLM": (TEXT, {}),
    "XGLMForCausalLM": (TEXT, {"attention_heads": 2}),
    "MixtralForCausalLM": (TEXT, {}),
    "Qwen3MoeForCausalLM": (TEXT, {}),
    # Masked, and classifiers
    "BertForMaskedLM": (TEXT, {}),
    "RobertaForMaskedLM": (TEXT, {}),
    "DistilBertForMaskedLM": (TEXT, {}),
    "AlbertForMaskedLM": (TEXT, {}),
    "ElectraForMaskedLM": (TEXT, {}),
    "DebertaV2ForMaskedLM": (TEXT, {}),
    "MPNetForMaskedLM": (TEXT, {}),
    "ModernBertForMaskedLM": (TEXT, {"cls_token_id": 1, "sep_token_id": 2, "num_hidden_layers": 2}),
    "BertForSequenceClassification": (TEXT, {}),
    # Encoder and decoder
    "T5ForConditionalGeneration": (TEXT | DECODER, {}),
    "MT5ForConditionalGeneration": (TEXT | DECODER, {}),
    "BartForConditionalGeneration": (TEXT | DECODER, {}),
    "MBartForConditionalGeneration": (TEXT | DECODER, {"scale_embedding": True}),
    "MarianMTModel": (TEXT | DECODER, {"decoder_vocab_size": VOCABULARY}),
    "PegasusForConditionalGeneration": (TEXT | DECODER, {}),
    "M2M100ForConditionalGeneration": (TEXT | DECODER, {}),
    "EncoderDecoderModel": (TEXT | DECODER, pair_config(transformers.EncoderDecoderConfig, transformers.BertConfig)),
    # Speech
    "WhisperForConditionalGeneration": (
        {"input_features": noise(1, 6, 16)} | DECODER,
        SPEECH_SIZES | {"num_mel_bins": 6, "begin_suppress_tokens": None},
    ),
    "Speech2TextForConditionalGeneration": (
        {"input_features": noise(1, 16, 6)} | DECODER,
        SPEECH_SIZES | {"input_feat_per_channel": 6, "conv_channels": 8},
    ),
    "Wav2Vec2ForCTC": (WAVE, WAVE_SIZES),
    "HubertForCTC": (WAVE, WAVE_SIZES),
    # Vision
    "ViTForImageClassification": (IMAGE, {}),
    "DeiTForImageClassification": (IMAGE, {}),
    "Dinov2ForImageClassification": (IMAGE, {}),
    "SwinForImageClassification": (IMAGE, {"embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 2}),
    "ConvNextForImageClassification": (IMAGE, {"num_stages": 1, "hidden_sizes": [8], "depths": [1]}),
    # Multimodal
    "CLIPModel": (TEXT | IMAGE, {}),
    "BlipForConditionalGeneration": (TEXT | IMAGE, {"text_config": {"sep_token_id": 2}}),
    "LlavaForConditionalGeneration": (TEXT_WITH_IMAGE, {"image_token_index": IMAGE_TOKEN, "vision_feature_layer": -1}),
    "Gemma3ForConditionalGeneration": (
        TEXT_WITH_IMAGE,
        {"image_token_index": IMAGE_TOKEN, "mm_tokens_per_image": 4, "vision_config": {"vision_use_head": False}},
    ),
    "VisionEncoderDecoderModel": (
        IMAGE | DECODER,
        pair_config(transformers.VisionEncoderDecoderConfig, transformers.ViTConfig),
    ),
}

RUN_BY_DEFAULT = {
    "LlamaForCausalLM",
    "BertForMaskedLM",
    "T5ForConditionalGeneration",
    "BartForConditionalGeneration",
    "EncoderDecoderModel",
    "WhisperForConditionalGeneration",
    "ViTForImageClassification",
    "LlavaForConditionalGeneration",
}

# transformers stacks their experts on loading.
FUSED_ON_LOADING = ["MixtralForCausalLM", "Qwen3MoeForCausalLM"]


def marked(names):
    return [pytest.param(name, marks=[] if name in RUN_BY_DEFAULT else pytest.mark.full) for name in names]


class Sample:
    """A saved model, whose weights are large enough for each to show in the logits, and exact in BF16."""

    def __init__(self, name, folder):
        self.name = name
        self.folder = folder
        self.kind = getattr(transformers, name)
        self.inputs, settings = CLASSES[name]
        torch.manual_seed(0)
        model = self.kind(minute_config(self.kind.config_class, settings) if isinstance(settings, dict) else settings)
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn_like(parameter))
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor.copy_(tensor.bfloat16())
        model.save_pretrained(folder)
        self.logits = self.logits_of(self.load())

    def load(self, folder=None):
        return load_whole(folder or self.folder, self.kind, dtype=torch.float32)

    def logits_of(self, model):
        output = model.eval()(**self.inputs)
        return output.logits if "logits" in output else torch.cat([output.text_embeds, output.image_embeds])

    def with_adapter(self, **settings):
        """Save an adapter for every linear layer, the head among them, and every name of the token embedding."""
        model = self.load()
        targets = [
            path
            for path, module in model.named_modules()
            if isinstance(module, nn.Linear | Conv1D)
            or (isinstance(module, nn.Embedding) and module.num_embeddings == VOCABULARY)
        ]
        torch.manual_seed(0)
        tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=3, target_modules=targets, **settings))
        for path, parameter in tuned.named_parameters():
            if "lora_" in path:
                parameter.normal_(std=0.2)
        # PEFT would look for an embedding to save beside the head, and fail in a model that takes raw sound.
        tuned.save_pretrained("adapter", save_embedding_layers=False if self.inputs is WAVE else "auto")
        return tuned


def distance(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.fixture(scope="module", autouse=True)
def on_one_thread_without_gradients():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.no_grad():
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module", params=marked(CLASSES))
def sample(request, tmp_path_factory):
    return Sample(request.param, tmp_path_factory.mktemp(request.param))


def test_a_plain_conversion_changes_nothing(sample):
    assert "warning" not in convert(sample.folder, "out/")
    assert torch.equal(sample.logits_of(sample.load("out")), sample.logits)


def test_a_cast_keeps_the_model(sample):
    convert(sample.folder, "out/", "--dtype", "bf16")
    assert torch.bfloat16 in {tensor.dtype for tensor in load_file("out/model.safetensors").values()}
    assert json.loads(Path("out/config.json").read_text())["dtype"] == "bfloat16"
    assert distance(sample.logits_of(sample.load("out")), sample.logits) < 1e-6


def test_dropping_ties_keeps_what_the_class_needs(sample):
    model = sample.load()
    model.config.save_pretrained("pickled")
    state = model.state_dict()
    torch.save(state, "pickled/pytorch_model.bin")
    convert("pickled", "out/", "--tied", "drop")
    assert len(load_file("out/model.safetensors")) == len({tensor.data_ptr() for tensor in state.values()})
    assert distance(sample.logits_of(sample.load("out")), sample.logits) < 1e-6


def test_a_folded_adapter_is_the_model_that_was_trained(sample):
    trained = sample.logits_of(sample.with_adapter())
    assert distance(trained, sample.logits) > 1e-2
    assert "warning" not in convert(sample.folder, "out/", "--lora", "adapter")
    assert distance(sample.logits_of(sample.load("out")), trained) < 1e-4


@pytest.mark.parametrize("name", marked(FUSED_ON_LOADING))
def test_an_adapter_for_fused_experts_folds(name):
    sample = Sample(name, "base")
    trained = sample.logits_of(sample.with_adapter(target_parameters=["experts.gate_up_proj", "experts.down_proj"]))
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert distance(sample.logits_of(sample.load("out")), trained) < 1e-4


def test_new_tokens_get_a_bias_for_their_logits():
    sample = Sample("BartForConditionalGeneration", "base")
    model = sample.load()
    model.resize_token_embeddings(VOCABULARY + 3)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False))
    tuned.save_pretrained("adapter", save_embedding_layers=True)
    convert("base", "out/", "--lora", "adapter")
    assert distance(sample.logits_of(sample.load("out")), sample.logits_of(tuned)) < 1e-4


def with_new_head(name, kind, task_type, target):
    """Tune a saved model as a class with another head."""
    sample = Sample(name, "base")
    model = kind.from_pretrained("base", num_labels=3, ignore_mismatched_sizes=True)
    settings = {"task_type": task_type} if task_type else {"modules_to_save": ["classifier"]}
    tuned = peft.get_peft_model(
        model, peft.LoraConfig(r=2, target_modules=[target], init_lora_weights=False, **settings)
    )
    tuned.save_pretrained("adapter")
    return sample, tuned


@pytest.mark.parametrize(
    ("name", "kind", "task_type", "target"),
    [
        ("DebertaV2ForMaskedLM", transformers.DebertaV2ForTokenClassification, "TOKEN_CLS", "query_proj"),
        ("ViTForImageClassification", transformers.ViTForImageClassification, None, "q_proj"),
    ],
)
def test_a_new_head_folds_and_the_body_stays_whole(name, kind, task_type, target):
    sample, tuned = with_new_head(name, kind, task_type, target)
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert distance(sample.logits_of(load_whole("out", kind)), sample.logits_of(tuned)) < 1e-4


def test_a_head_that_was_trained_on_a_random_pooler_is_refused():
    with_new_head("BertForMaskedLM", transformers.BertForSequenceClassification, "SEQ_CLS", "query")
    assert "bert.pooler.dense.weight" in refusal("base", "out/", "--lora", "adapter")
