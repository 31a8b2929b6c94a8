"""The layouts `original` and `diffusers`, against diffusers' single-file loader, its converters and its fuse_lora."""

import shutil
from pathlib import Path

import diffusers
import peft
import pytest
import tiny_diffusion as tiny
import torch
from harness import assert_same_tensors, convert, inspect, refusal
from safetensors.torch import load_file, save_file
from tiny_diffusion import converters, image_of, parts_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

UNET = "model.diffusion_model."


class Sample:
    def __init__(self, make, folder):
        self.pipeline = make()
        self.folder = folder / "pipeline"
        self.file = folder / "original.safetensors"
        self.pipeline.save_pretrained(self.folder)
        convert(self.folder, self.file, "--layout", "original")

    def load(self, folder=None):
        return type(self.pipeline).from_pretrained(folder or self.folder)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    made = {}

    def sample_of(name):
        if name not in made:
            made[name] = Sample(getattr(tiny, name), tmp_path_factory.mktemp(name))
        return made[name]

    return sample_of


def assert_same_parts(actual, expected):
    for name, part in parts_of(expected).items():
        assert_same_tensors(getattr(actual, name).state_dict(), part.state_dict())


def under(prefix, tensors):
    return {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}


@pytest.mark.parametrize("name", ["stable_diffusion", "sdxl"])
def test_diffusers_loads_the_single_file(samples, name):
    sample = samples(name)
    assert inspect(sample.file)["layout"] == "original"
    loaded = type(sample.pipeline).from_single_file(sample.file, config=str(sample.folder), local_files_only=True)
    assert_same_parts(loaded, sample.pipeline)
    assert torch.equal(image_of(loaded), image_of(sample.pipeline))
    # The loader takes either shape, and the original code only this.
    assert under("first_stage_model.decoder.mid.attn_1.q.weight", load_file(sample.file)).popitem()[1].ndim == 4


def test_diffusers_converts_flux_back(samples):
    sample = samples("flux")
    tensors = load_file(sample.file)
    pipeline = sample.pipeline
    assert_same_tensors(tiny.convert_flux(under(UNET, tensors), 16), pipeline.transformer.state_dict())
    assert_same_tensors(converters.convert_ldm_vae_checkpoint(tensors, pipeline.vae.config), pipeline.vae.state_dict())
    t5 = converters.convert_sd3_t5_checkpoint_to_diffusers(tensors)
    assert_same_tensors(t5, load_file(sample.folder / "text_encoder_2/model.safetensors"))
    clip = converters.convert_ldm_clip_checkpoint(tensors, "text_encoders.clip_l.transformer.text_model.")
    assert_same_tensors(clip, pipeline.text_encoder.state_dict())


@pytest.mark.parametrize("name", ["stable_diffusion", "sdxl", "flux"])
def test_a_single_file_becomes_a_pipeline(samples, name):
    sample = samples(name)
    said = convert(sample.file, "out/", "--companions", sample.folder)
    assert "warning" not in said
    assert "does without" not in said
    loaded = sample.load("out")
    assert_same_parts(loaded, sample.pipeline)
    assert torch.equal(image_of(loaded), image_of(sample.pipeline))


def test_a_trainers_checkpoint_loses_only_what_is_no_weight(samples):
    sample = samples("stable_diffusion")
    state = load_file(sample.file)
    state |= {
        "model_ema." + name.removeprefix("model.").replace(".", ""): 2 * one for name, one in under(UNET, state).items()
    }
    state |= {name: torch.ones(9) for name in ["betas", "alphas_cumprod", "posterior_variance", "model_ema.decay"]}
    state["cond_stage_model.transformer.text_model.embeddings.position_ids"] = torch.arange(77)[None]
    others = {"optimizer_states": [{"step": torch.ones(1)}], "callbacks": {"best": {"score": torch.ones(())}}}
    torch.save({"state_dict": state, "global_step": 7} | others, "sd.ckpt")
    assert "does without" in convert("sd.ckpt", "out/", "--companions", sample.folder)
    assert_same_parts(sample.load("out"), sample.pipeline)


@pytest.mark.parametrize(("name", "part"), [("sdxl", "unet"), ("stable_diffusion", "vae"), ("flux", "transformer")])
def test_a_lone_component_goes_both_ways(samples, name, part):
    sample = samples(name)
    model = getattr(sample.pipeline, part)
    convert(sample.folder / part, "lone.safetensors", "--layout", "original")
    if part == "transformer":
        assert "img_in.weight" in load_file("lone.safetensors")
        state = tiny.convert_flux(load_file("lone.safetensors"), 16)
    else:
        state = type(model).from_single_file("lone.safetensors", config=str(sample.folder), subfolder=part).state_dict()
    assert_same_tensors(state, model.state_dict())

    convert("lone.safetensors", "part/", "--companions", sample.folder / part)
    assert_same_tensors(type(model).from_pretrained("part").state_dict(), model.state_dict())
    # With a pipeline's configs it takes its place there, and the other components are copied.
    assert "warning" not in convert("lone.safetensors", "out/", "--companions", sample.folder)
    assert_same_parts(sample.load("out"), sample.pipeline)


def test_the_old_names_of_an_autoencoders_attention_are_known(samples):
    sample = samples("stable_diffusion")
    shutil.copytree(sample.folder, "old")
    path = Path("old/vae/diffusion_pytorch_model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for new, old in {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}.items():
        tensors = {name.replace(new, old): tensor for name, tensor in tensors.items()}
    save_file(tensors, path)
    convert("old", "out.safetensors", "--layout", "original")
    assert_same_tensors(load_file("out.safetensors"), load_file(sample.file))
    assert "warning" not in convert(sample.file, "out/", "--companions", "old")
    assert_same_parts(sample.load("out"), sample.pipeline)


def test_other_models_are_refused(samples):
    sample = samples("stable_diffusion")
    diffusers.ControlNetModel.from_unet(sample.pipeline.unet, conditioning_embedding_out_channels=[2]).save_pretrained(
        "control"
    )
    assert "UNet" in refusal("control", "out.safetensors", "--layout", "original")
    tiny.stable_diffusion(use_linear_projection=True).save_pretrained("second")
    assert "Stable Diffusion 2" in refusal("second", "out.safetensors", "--layout", "original")

    tensors = load_file(sample.file)
    for name, changed, cause in [
        ("unclip", tensors | {UNET + "label_emb.0.0.weight": torch.ones(2, 2)}, "label_emb"),
        ("marked", tensors | {"v_pred": torch.ones(0)}, "v_pred"),
        ("cut", {name: one for name, one in tensors.items() if "input_blocks.4." not in name}, "lacks some blocks"),
    ]:
        save_file(changed, f"{name}.safetensors")
        assert cause in refusal(f"{name}.safetensors", "out/", "--companions", sample.folder)
    assert "text_encoder_2" in refusal(samples("sdxl").file, "out/", "--companions", sample.folder)


# Adapters


def pair_for(weight, name, tensors, rank=2):
    """Add Kohya's tensors for one weight."""
    tensors[f"{name}.lora_down.weight"] = 0.3 * torch.randn(rank, *weight.shape[1:])
    tensors[f"{name}.lora_up.weight"] = 0.3 * torch.randn(weight.shape[0], rank, *[1] * (weight.ndim - 2))
    tensors[f"{name}.alpha"] = torch.tensor(3.0)


def kohya_adapter(weights_by_prefix, words, path):
    torch.manual_seed(0)
    tensors = {}
    for prefix, weights in weights_by_prefix.items():
        for name, weight in weights.items():
            if weight.ndim > 1 and name.endswith(".weight") and any(word in name for word in words):
                pair_for(weight, prefix + name.removeprefix(UNET).removesuffix(".weight").replace(".", "_"), tensors)
    save_file(tensors, path)


def fused(sample, *adapters):
    pipeline = sample.load()
    for adapter in adapters:
        pipeline.load_lora_weights(".", weight_name=adapter, adapter_name=Path(adapter).stem)
        pipeline.fuse_lora()
        pipeline.unload_lora_weights()
    return pipeline


def assert_folds_in_both_layouts(sample, expected, *adapters):
    options = [word for adapter in adapters for word in ["--lora", adapter]]
    assert "warning" not in convert(sample.folder, "direct/", *options)
    assert "warning" not in convert(sample.file, "folded.safetensors", *options)
    assert sorted(load_file("folded.safetensors")) == sorted(load_file(sample.file))
    convert("folded.safetensors", "converted/", "--companions", sample.folder)
    for folder in ["direct", "converted"]:
        for name, part in parts_of(sample.load(folder)).items():
            torch.testing.assert_close(part.state_dict(), getattr(expected, name).state_dict(), atol=2e-6, rtol=1e-5)
    assert not torch.allclose(image_of(expected), image_of(sample.pipeline), atol=1e-3)


def test_kohyas_adapter_for_stable_diffusion_has_diffusers_names(samples):
    sample = samples("stable_diffusion")
    weights = {
        "lora_unet_": sample.pipeline.unet.state_dict(),
        "lora_te_text_model_": sample.pipeline.text_encoder.state_dict(),
    }
    kohya_adapter(weights, ["attentions", "resnets", "samplers", "self_attn", "mlp"], "style.safetensors")
    assert_folds_in_both_layouts(sample, fused(sample, "style.safetensors"), "style.safetensors")


def test_kohyas_adapter_for_sdxl_mixes_the_layouts(samples):
    sample = samples("sdxl")
    weights = {
        "lora_unet_": under(UNET, load_file(sample.file)),
        "lora_te1_text_model_": sample.pipeline.text_encoder.state_dict(),
        "lora_te2_": sample.pipeline.text_encoder_2.state_dict(),
    }
    kohya_adapter(
        weights,
        ["transformer_blocks", "proj_", "in_layers", "self_attn", "mlp", "text_projection"],
        "style.safetensors",
    )
    assert_folds_in_both_layouts(sample, fused(sample, "style.safetensors"), "style.safetensors")


def peft_adapter_for_flux(sample, **settings):
    """Return the pipeline with it merged."""
    pipeline = sample.load()
    targets = ["to_q", "to_v", "add_k_proj", "proj_mlp", "proj_out", "norm_out.linear", "to_out.0"]
    torch.manual_seed(0)
    pipeline.transformer.add_adapter(
        peft.LoraConfig(r=2, lora_alpha=2, target_modules=targets, init_lora_weights=False, **settings)
    )
    layers = peft.get_peft_model_state_dict(pipeline.transformer)
    pipeline.save_lora_weights(".", transformer_lora_layers=layers, weight_name="peft.safetensors")
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    return pipeline


def add_kohyas_adapter_for_flux(sample, pipeline):
    """diffusers' reader of these has the real model's width built in. So update zeros, and convert those."""
    weights = under(UNET, load_file(sample.file))
    kohya_adapter({"lora_unet_": weights}, ["_blocks", "final_layer"], "kohya.safetensors")
    pairs = load_file("kohya.safetensors")
    updates = {}
    for name, weight in weights.items():
        module = "lora_unet_" + name.removeprefix(UNET).removesuffix(".weight").replace(".", "_")
        down, up = pairs.get(f"{module}.lora_down.weight"), pairs.get(f"{module}.lora_up.weight")
        updates[name] = torch.zeros_like(weight) if down is None else 1.5 * up @ down
    state = pipeline.transformer.state_dict()
    for name, update in tiny.convert_flux(updates, 16).items():
        state[name] += update
    return pipeline


def test_separate_projections_fold_into_fluxs_fused_ones(samples):
    sample = samples("flux")
    assert_folds_in_both_layouts(sample, peft_adapter_for_flux(sample), "peft.safetensors")


def test_fused_projections_fold_into_fluxs_separate_ones(samples):
    sample = samples("flux")
    assert_folds_in_both_layouts(sample, add_kohyas_adapter_for_flux(sample, sample.load()), "kohya.safetensors")


def test_adapters_of_both_layouts_fold_together_and_are_rounded_once(samples):
    sample = samples("flux")
    expected = add_kohyas_adapter_for_flux(sample, peft_adapter_for_flux(sample))
    assert_folds_in_both_layouts(sample, expected, "peft.safetensors", "kohya.safetensors")

    both = ["--lora", "peft.safetensors", "--lora", "kohya.safetensors"]
    convert(sample.file, "narrow.safetensors", "--dtype", "bf16")
    convert("narrow.safetensors", "wide.safetensors", "--dtype", "f32", *both)
    convert("narrow.safetensors", "once.safetensors", *both)
    rounded = {name: tensor.bfloat16() for name, tensor in load_file("wide.safetensors").items()}
    assert_same_tensors(load_file("once.safetensors"), rounded)


def test_a_later_dora_of_the_other_layout_is_refused(samples):
    sample = samples("flux")
    expected = add_kohyas_adapter_for_flux(sample, peft_adapter_for_flux(sample, use_dora=True))
    said = refusal(sample.file, "out.safetensors", "--lora", "kohya.safetensors", "--lora", "peft.safetensors")
    assert "name that one first" in said
    assert_folds_in_both_layouts(sample, expected, "peft.safetensors", "kohya.safetensors")


def test_a_piece_of_a_model_takes_only_an_adapter_with_its_own_names(samples):
    sample = samples("stable_diffusion")
    piece = {name: one for name, one in under(UNET, load_file(sample.file)).items() if "input_blocks.4." not in name}
    save_file(piece, "piece.safetensors")
    kohya_adapter({"lora_unet_": piece}, ["attn1"], "own.safetensors")
    assert "folded 1 adapter" in convert("piece.safetensors", "out.safetensors", "--lora", "own.safetensors")
    kohya_adapter({"lora_unet_": sample.pipeline.unet.state_dict()}, ["up_blocks.1.attentions"], "other.safetensors")
    assert "no match" in refusal("piece.safetensors", "again.safetensors", "--lora", "other.safetensors")
