"""Components and pipelines of diffusers, built small from configurations."""

import copy
import json
import runpy
from pathlib import Path

import pytest
import torch

import halfwise
from driving import answer, assert_bit_equal, complaint, convert, found, listed

diffusers = pytest.importorskip("diffusers")
BLOCKS = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}


def autoencoder():
    sides = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    return diffusers.AutoencoderKL(**BLOCKS, **sides, sample_size=16).eval()


def denoiser(**more):
    sides = {"down_block_types": ("DownBlock2D",) * 2, "up_block_types": ("UpBlock2D",) * 2}
    return diffusers.UNet2DConditionModel(**BLOCKS, **sides, cross_attention_dim=8, sample_size=8, **more)


@pytest.fixture
def pipeline():
    transformers = pytest.importorskip("transformers")
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "vocab_size": 4,
    }
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "e": 3}
    parts = {
        "vae": autoencoder(),
        "unet": denoiser(),
        "text_encoder": transformers.CLIPTextModel(
            transformers.CLIPTextConfig(**sizes, bos_token_id=0, eos_token_id=1)
        ),
        "tokenizer": transformers.CLIPTokenizer(vocab=words, merges=[], model_max_length=12),
        "scheduler": diffusers.DDIMScheduler(num_train_timesteps=101, clip_sample=False, steps_offset=1),
    }
    whole = diffusers.StableDiffusionPipeline(
        **parts, safety_checker=None, feature_extractor=None, requires_safety_checker=False
    )
    whole.save_pretrained("pipeline")
    return whole


def test_a_vae_runs_through_encode_and_decode_and_its_plan_holds_for_both():
    vae = autoencoder()
    vae.decoder.conv_in.weight.data.fill_(6e4)
    vae.post_quant_conv.bias.data.fill_(1)
    vae.save_pretrained("vae")
    assert found(answer("run", "vae", "--set=*=fp16", "--no-fixes", status=1))[0] == (
        "error",
        "overflow",
        "decoder.conv_in",
    )

    plan = ["--set=*=fp16", "--set=decoder=fp32"]
    assert answer("run", "vae", *plan, "--verify", "--save-plan=plan.json", status=0)["verified"]
    assert json.loads(Path("plan.json").read_text())["method"] == ["encode", "decode"]
    for output in ("out", "plan.py"):
        convert("vae", {}, output, "--plan=plan.json")
    z, wanted = torch.randn(1, 4, 8, 8), copy.deepcopy(vae)
    picture = wanted.decoder(wanted.post_quant_conv.half()(z.half()).float()).half()
    for converted in (halfwise.load(autoencoder(), "out"), runpy.run_path("plan.py")["apply_plan"](vae)):
        assert_bit_equal(converted.decode(z).sample, picture)
        assert converted.encode(torch.ones(1, 3, 16, 16)).latent_dist.mean.dtype == torch.float16


def test_a_unet_runs_at_several_timesteps_on_what_its_pipeline_makes(pipeline):
    assert "text_encoder, unet and vae" in complaint("run", "pipeline")
    assert "It has: text_encoder" in complaint("inspect", "pipeline", "--component=scheduler")
    report = answer("run", "pipeline", "--component=unet", "--set=*=bf16", "--verify", "--no-fixes", status=0)
    assert (report["verified"], len(report["batches"])) == (True, 5)
    assert any("timesteps 100, 75, 50, 25, 0" in note for note in report["notes"])
    assert not any("in the place of a prompt" in note for note in report["notes"])
    assert any("sentences" in note for note in answer("run", "pipeline/text_encoder", status=0)["notes"])


@pytest.mark.cold
def test_a_unet_by_itself_gets_its_further_conditions_and_trains():
    extra = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 2,
        "projection_class_embeddings_input_dim": 16,
    }
    denoiser(**extra).half().save_pretrained("unet", variant="fp16")
    report = answer("train", "unet", "--set=*=fp32", "--steps=11", "--reference=none", status=0)
    assert report["loss"][10] < report["loss"][0]


def test_components_are_converted_into_one_pipeline_in_turn(pipeline):
    convert("pipeline", {"*": "bf16"}, "out", "--component=unet")
    assert any(
        "earlier export" in note for note in convert("pipeline", {"*": "fp16"}, "out", "--component=vae")["notes"]
    )
    dtypes = {part: {x["dtype"] for x in listed(f"out/{part}").values()} for part in ("unet", "vae", "text_encoder")}
    assert dtypes == {"unet": {"bf16"}, "vae": {"fp16"}, "text_encoder": {"fp32"}}
    again = diffusers.DiffusionPipeline.from_pretrained("out")
    assert_bit_equal(again.unet.state_dict(), pipeline.unet.bfloat16().float().state_dict())
    convert("pipeline/unet", {"*": "fp16"}, "pipeline/unet_fp16")
    assert "no earlier export" in complaint("convert", "pipeline", "--component=vae", "-o", "pipeline")

    pipeline.text_encoder.half().save_pretrained("pipeline/text_encoder")
    assert "another pipeline: its text_encoder/" in complaint("convert", "pipeline", "--component=unet", "-o", "out")


def test_a_refused_pipeline_leaves_nothing_and_other_weights_still_make_a_diffusers_folder(pipeline):
    pipeline.vae.quant_conv.bias.data.fill_(1e6)
    torch.save({"ema": pipeline.vae.state_dict()}, "tuned.pt")
    options = ["pipeline", "--component=vae", "--weights=tuned.pt", "-o", "out"]
    answer("convert", *options, "--set=*=fp16", status=1)
    assert not Path("out").exists()
    answer("convert", *options, "--set=*=bf16", status=0)
    again = diffusers.AutoencoderKL.from_pretrained("out", subfolder="vae", torch_dtype=torch.bfloat16)
    assert_bit_equal(again.state_dict(), pipeline.vae.bfloat16().state_dict())


def test_a_transformer_of_patches_gets_samples_and_one_for_video_asks_for_them():
    sizes = {"num_layers": 1, "attention_head_dim": 8, "num_attention_heads": 1, "in_channels": 4}
    widths = {"joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": (2, 2, 4)}
    diffusers.FluxTransformer2DModel(**sizes, **widths, num_single_layers=1).save_pretrained("flux")
    assert answer("run", "flux", "--set=*=bf16", "--no-fixes", status=0)["error"] < 0.1
    diffusers.CogVideoXTransformer3DModel(
        **sizes | {"attention_head_dim": 16}, text_embed_dim=8, time_embed_dim=8
    ).save_pretrained("video")
    assert "Give --inputs, with: hidden_states" in complaint("run", "video")
