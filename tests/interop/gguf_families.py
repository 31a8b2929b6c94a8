"""A tiny model folder for each family that has a GGUF map, with tokenizers that `tokenizers` trains on the spot."""

import functools
import json

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = [
    "The quick brown fox doesn't jump over 1234567 lazy dogs; they're CamelCase/asleep.",
    "Größere Füchse springen über Zäune, n'est-ce pas? Ça va très bien.",
    "Быстрая лиса прыгает через забор. Γρήγορη αλεπού.",
    "敏捷的狐狸跳过了栅栏。 الثعلب السريع يقفز 🦊",
    "def f(x):\n    return  x + 1\n\n\tprint(f(22))",
]
ROWS = 640
TEMPLATE = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}"

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA_3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
TAIL = r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
REGEXES = {
    "llama-bpe": LLAMA_3,
    "dbrx": LLAMA_3,
    "qwen2": LLAMA_3.replace("{1,3}", ""),
    "tekken": rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}{TAIL}",
    "gpt-4o": rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?|\p{{N}}{{1,3}}{TAIL}",
}
TOKENIZERS = ["gpt-2", "smollm", *REGEXES, "prepend", "metaspace", "gemma", "wordpiece"]


def byte_level(kind):
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind in ("llama-bpe", "tekken")))
    steps = [pre_tokenizers.Digits(individual_digits=True)] if kind == "smollm" else []
    steps += [pre_tokenizers.Split(Regex(REGEXES[kind]), "isolated")] if kind in REGEXES else []
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind not in REGEXES)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=450, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if kind == "llama-bpe":
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 450)])
    return tokenizer


def sentencepiece_like(kind):
    """As transformers converts a SentencePiece model. The last texts are left out, so that they fall back to bytes."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained.train_from_iterator(
        TEXTS[:3], trainers.BpeTrainer(vocab_size=440, special_tokens=first, show_progress=False)
    )
    model = json.loads(trained.to_str())["model"]
    merges = [tuple(merge) for merge in model["merges"]]
    tokenizer = Tokenizer(models.BPE(model["vocab"], merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    if kind == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        prefix = [normalizers.Prepend("▁")] if kind == "prepend" else []
        tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(first[:3])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def wordpiece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer.train_from_iterator(
        TEXTS, trainers.WordPieceTrainer(vocab_size=260, special_tokens=special, show_progress=False)
    )
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


@functools.cache
def tokenizer_of(kind):
    if kind == "wordpiece":
        return wordpiece()
    return sentencepiece_like(kind) if kind in ("prepend", "metaspace", "gemma") else byte_level(kind)


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **settings}}


LLAMA_3_ROPE = {
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
LONG_ROPE = {
    "long_factor": [2.0, 3, 4, 5, 6, 7],
    "short_factor": [1.0, 1.2, 1.5, 2, 2.5, 3],
    "partial_rotary_factor": 0.75,
}
PHI_3 = {"max_position_embeddings": 1024, "original_max_position_embeddings": 256, **rope("longrope", **LONG_ROPE)}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8}
GEMMA_3 = GEMMA | {"num_hidden_layers": 6, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}

# The model type, the tokenizer, and what the config has beyond the common sizes.
FAMILIES = {
    "llama": ("llama", "smollm", {"tie_word_embeddings": True}),
    "llama-biases": ("llama", "prepend", {"attention_bias": True, "mlp_bias": True, **rope("linear", factor=4.0)}),
    "llama-3": ("llama", "llama-bpe", {"max_position_embeddings": 131072, **rope("llama3", **LLAMA_3_ROPE)}),
    "mistral": ("mistral", "tekken", {"head_dim": 32, "sliding_window": None}),
    "mixtral": ("mixtral", "metaspace", {"num_local_experts": 4}),
    "qwen2": ("qwen2", "qwen2", rope("yarn", factor=4.0, original_max_position_embeddings=64)),
    "qwen3": ("qwen3", "dbrx", {"head_dim": 32}),
    "qwen3-moe": (
        "qwen3_moe",
        "qwen2",
        {
            "num_experts": 11,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 32,
            "norm_topk_prob": True,
            "head_dim": 32,
        },
    ),
    "gemma2": ("gemma2", "gemma", GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 2.0}),
    "gemma3": ("gemma3_text", "gemma", GEMMA_3),
    "phi3": ("phi3", "gpt-4o", PHI_3),
    "gpt2": ("gpt2", "gpt-2", {}),
    "bert": ("bert", "wordpiece", {}),
}


def randomised(model):
    """Norms and biases start as ones and zeros, which would hide a mistake in them."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval()


def config_of(family, **changes):
    model_type, _, settings = FAMILIES[family]
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 256}
    if model_type != "gpt2":
        sizes |= {"intermediate_size": 96} | ({} if model_type == "bert" else {"num_key_value_heads": 2})
    ids = {"vocab_size": ROWS, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    return transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(sizes | ids | settings | changes)))


def class_of(family):
    return transformers.AutoModel if family == "bert" else transformers.AutoModelForCausalLM


def save_tokenizer(kind, folder):
    tokenizer = tokenizer_of(kind)
    tokenizer.save(f"{folder}/tokenizer.json")
    names = (
        {"pad_token": "[PAD]", "mask_token": "[MASK]"}
        if kind == "wordpiece"
        else {"bos_token": "<s>", "eos_token": "</s>"}
    )
    with open(f"{folder}/tokenizer_config.json", "w") as file:
        json.dump(names | {"chat_template": TEMPLATE}, file)
    return tokenizer


def save_family(family, folder="model", **changes):
    """Return the model and its tokenizer."""
    torch.manual_seed(0)
    model = randomised(class_of(family).from_config(config_of(family, **changes), attn_implementation="eager"))
    model.save_pretrained(folder)
    return model, save_tokenizer(FAMILIES[family][1], folder)


def outputs_of(model, ids):
    """The logits or the hidden states, for each token."""
    with torch.no_grad():
        return model(torch.tensor([ids]))[0][0]
