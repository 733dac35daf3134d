"""Makes batches and a loss for a diffusers model: pictures for an autoencoder, and noisy samples for a denoiser."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from halfwise.base.user_code import quiet
from halfwise.data import samples
from halfwise.errors import HalfwiseError, first_line
from halfwise.live.subjects import named_outputs
from halfwise.live.workloads import Workload
from halfwise.reading.messages import DataOptions, Needs, Sample
from halfwise.recording.passes import Conditions, Recorder
from halfwise.runtime import cast_floats
from halfwise.sources.given_inputs import with_inputs

Sibling = Callable[[str], Any]

# Attention over every pixel makes larger ones too slow for a CPU.
_LARGEST_PICTURE = 256
_LARGEST_LATENT = 64
_PICTURES = 3
_FRAMES = 5
_PROMPT_TOKENS = 77
_SHARES_OF_THE_SCHEDULE = (1, 0.75, 0.5, 0.25, 0)


@dataclass
class _Data:
    """The user's choice of samples, and then which of them were taken."""

    options: DataOptions
    taken: samples.WatchedSamples | None = None

    def take(self, kind: str, notes: list[str], usual: int) -> list[Sample]:
        """Returns a spread of `--data` if that is of the kind, and otherwise the first built-in samples."""
        is_text = Path(self.options.data).suffix.lower() == ".txt"
        if self.options.data and is_text == (kind == "text"):
            self.taken = samples.watched_samples(self.options, Needs((kind,)), notes, usual)
            return self.taken.samples
        return samples.watched_samples(DataOptions(), Needs((kind,)), notes).samples[: min(usual, _PICTURES)]


def _sides(model: Any, largest: int) -> list[int]:
    size = model.config.get("sample_size") or largest // 2
    return [min(side, largest) for side in ([size, size] if isinstance(size, int) else size)]


def _pictures(taken: list[Sample], channels: int, sides: list[int]) -> list[torch.Tensor]:
    """Returns each picture as a batch of one, with values from -1 to 1."""
    from PIL import ImageOps

    batches = []
    for picture in map(samples.picture_of, taken):
        pixels = torch.frombuffer(bytearray(ImageOps.fit(picture, (sides[1], sides[0])).tobytes()), dtype=torch.uint8)
        colours = pixels.view(1, *sides, 3).permute(0, 3, 1, 2) / 127.5 - 1
        batches.append(colours[:, torch.arange(channels) % 3].contiguous())
    return batches


def _latents_of(encoded: Any) -> torch.Tensor:
    """Returns the latents in an encoder's result. Of a posterior it takes the mode, so that runs can be compared."""
    first = encoded if isinstance(encoded, torch.Tensor) else encoded[0]
    latents: torch.Tensor = first if isinstance(first, torch.Tensor) else first.mode()
    return latents


def _encode_and_decode(model: Any, x: torch.Tensor) -> dict[str, torch.Tensor]:
    latents = _latents_of(model.encode(x))
    frames = {"num_frames": 1} if "num_frames" in inspect.signature(model.decoder.forward).parameters else {}
    return {"sample": named_outputs(model.decode(latents, **frames))[0][1], "latents": latents}


def _round_trip(workload: Workload) -> Workload:
    return replace(workload, subject=replace(workload.subject, methods=("encode", "decode"), script=_encode_and_decode))


def _first_output_loss(output: Any, target: torch.Tensor) -> torch.Tensor:
    """Returns the MSE of the first output, without the further channels in which a model may predict the variance."""
    return functional.mse_loss(named_outputs(output)[0][1][:, : target.shape[1]], target)


def _autoencoder(model: Any, data: _Data, notes: list[str]) -> Workload:
    first = next(m for m in model.encoder.modules() if isinstance(m, (nn.Conv1d, nn.Conv2d, nn.Conv3d)))
    sides = _sides(model, _LARGEST_PICTURE)
    taken = data.take("image", notes, samples.WATCHED_SAMPLES)
    pictures = _pictures(taken, model.config.get("in_channels", first.in_channels), sides)
    if isinstance(first, nn.Conv3d):
        pictures = [picture[:, :, None].repeat(1, 1, _FRAMES, 1, 1) for picture in pictures]
    notes.append(f"Samples are cut to {sides[0]} by {sides[1]} pixels. Larger ones, by --inputs, reach other values.")
    notes.append("The loss is that of reconstructing each picture through encode and decode.")
    return _round_trip(
        Workload.of(model, cast_floats(pictures, model.dtype), _first_output_loss, pictures, notes=notes)
    )


def _clean_samples(model: Any, data: _Data, sibling: Sibling, notes: list[str]) -> list[torch.Tensor]:
    """Returns the samples to add noise to: pictures, encoded by the pipeline's autoencoder if it has one."""
    channels, sides = model.config["in_channels"], _sides(model, _LARGEST_LATENT)
    autoencoder = sibling("vae") or sibling("vqvae")
    taken = data.take("image", notes, len(_SHARES_OF_THE_SCHEDULE))
    if autoencoder is None:
        return _pictures(taken, channels, sides)
    config = autoencoder.config
    factor = 2 ** (len(config.get("block_out_channels", [0])) - 1)
    pictures = _pictures(taken, config.get("in_channels", 3), [side * factor for side in sides])
    latents = [_latents_of(autoencoder.encode(picture)) for picture in pictures[: len(_SHARES_OF_THE_SCHEDULE)]]
    shift, scale = config.get("shift_factor") or 0, config.get("scaling_factor") or 1
    return [((x - shift) * scale)[:, torch.arange(channels) % x.shape[1]] for x in latents]


def _prompt(width: int, data: _Data, sibling: Sibling, notes: list[str]) -> torch.Tensor:
    tokenizer = sibling("tokenizer")
    encoder = tokenizer and sibling("text_encoder")
    if encoder is not None and encoder.config.hidden_size == width:
        length = min(_PROMPT_TOKENS, tokenizer.model_max_length)
        tokens = tokenizer(data.take("text", [], 1)[0].text, padding="max_length", truncation=True, max_length=length)
        states: torch.Tensor = encoder(torch.tensor([tokens["input_ids"]]))[0]
        return states
    notes.append("The inputs are conditioned on noise in the place of a prompt. Real prompts reach other values.")
    return torch.randn(1, _PROMPT_TOKENS, width)


def _conditioning(model: Any, data: _Data, sibling: Sibling, notes: list[str]) -> dict[str, Any]:
    """Makes a denoiser's further arguments, from the names in its `forward` and the keys of its configuration."""
    config, takes = model.config, inspect.signature(model.forward).parameters
    keys = ("encoder_hid_dim", "caption_channels", "joint_attention_dim", "cross_attention_dim")
    width = next(filter(None, map(config.get, keys)), None)
    given: dict[str, Any] = {}
    if width and "encoder_hidden_states" in takes:
        given["encoder_hidden_states"] = _prompt(width if isinstance(width, int) else width[0], data, sibling, notes)
    if "pooled_projections" in takes:
        given["pooled_projections"] = torch.randn(1, config["pooled_projection_dim"])
    if "class_labels" in takes and (
        config.get("num_class_embeds") or (config.get("num_embeds_ada_norm") and not width)
    ):
        given["class_labels"] = torch.zeros(1, dtype=torch.int64)
    if config.get("time_cond_proj_dim"):
        given["timestep_cond"] = torch.randn(1, config["time_cond_proj_dim"])
    if config.get("addition_embed_type") == "text_time":
        sizes = torch.tensor([[1024.0, 1024, 0, 0, 1024, 1024]])
        pooled = config["projection_class_embeddings_input_dim"] - sizes.shape[1] * config["addition_time_embed_dim"]
        given["added_cond_kwargs"] = {"text_embeds": torch.randn(1, pooled), "time_ids": sizes}
    if "controlnet_cond" in takes:
        factor = 2 ** (len(config["conditioning_embedding_out_channels"]) - 1)
        sides = [side * factor for side in _sides(model, _LARGEST_LATENT)]
        picture = _Data(DataOptions()).take("image", [], 1)
        given["controlnet_cond"] = _pictures(picture, config.get("conditioning_channels", 3), sides)[0] / 2 + 0.5
    return given


def _noised(sample: torch.Tensor, step: int, schedule: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """Adds the noise of a timestep to the sample. Returns the model's input, and what it should predict."""
    import diffusers

    noise, timestep = torch.randn_like(sample), torch.tensor([step])
    if "FlowMatch" in schedule["_class_name"] or schedule.get("prediction_type") == "flow_prediction":
        return torch.lerp(sample, noise, step / schedule["num_train_timesteps"]), noise - sample
    scheduler = diffusers.DDPMScheduler.from_config(schedule)
    wanted = {"v_prediction": scheduler.get_velocity(sample, noise, timestep), "sample": sample}
    return scheduler.add_noise(sample, noise, timestep), wanted.get(scheduler.config.prediction_type, noise)


def _denoiser(model: Any, data: _Data, sibling: Sibling, notes: list[str]) -> Workload:
    takes = inspect.signature(model.forward).parameters
    clean = _clean_samples(model, data, sibling, notes)
    conditioning = _conditioning(model, data, sibling, notes)
    usual = "FlowMatchEulerDiscreteScheduler" if "pooled_projections" in takes else "DDPMScheduler"
    schedule: dict[str, Any] = {"_class_name": usual, "num_train_timesteps": 1000} | (sibling("scheduler") or {})
    steps = [round(share * (schedule["num_train_timesteps"] - 1)) for share in _SHARES_OF_THE_SCHEDULE]

    kernels = {type(module) for module in model.modules()}
    if nn.Conv1d in kernels and nn.Conv2d not in kernels:
        clean = [sample[:, :, sample.shape[2] // 2] for sample in clean]
    elif "img_ids" in takes:  # it takes a sequence of patches with their places, and time from 0 to 1
        rows, columns = (torch.arange(side) for side in clean[0].shape[2:])
        places = torch.cartesian_prod(torch.zeros(1), rows.float(), columns.float())
        conditioning |= {"img_ids": places, "txt_ids": torch.zeros(conditioning["encoder_hidden_states"].shape[1], 3)}
        conditioning |= {"guidance": torch.tensor([3.5])} if model.config.get("guidance_embeds") else {}
        clean = [sample.flatten(2).mT.contiguous() for sample in clean]

    batches, targets = [], []
    for index, step in enumerate(steps):
        noisy, target = _noised(clean[index % len(clean)], step, schedule)
        timestep = torch.tensor([step / schedule["num_train_timesteps"] if "img_ids" in takes else step])
        batches.append(cast_floats({next(iter(takes)): noisy, "timestep": timestep, **conditioning}, model.dtype))
        targets.append(target if "img_ids" in takes else target[:, : model.config.get("out_channels")])
    notes.append(f"The inputs are noised to the timesteps {', '.join(map(str, steps))}, one for each batch.")
    if "controlnet_cond" in conditioning:  # it returns no prediction of its own
        return Workload.of(model, batches, notes=notes)
    notes.append("The loss is that of denoising them.")
    return Workload.of(model, batches, _first_output_loss, targets, notes=notes)


def _try_without_values(workload: Workload) -> None:
    """Raises if the model refuses the shapes of the first batch. A real pass could take minutes on a CPU."""
    with quiet():
        Recorder(replace(workload.subject, loss=None), Conditions()).record(workload.batches[0].without_target())


def workload_for(model: Any, options: DataOptions, inputs: Path | None, sibling: Sibling, notes: list[str]) -> Workload:
    takes = inspect.signature(model.forward).parameters
    is_autoencoder = hasattr(model, "encode") and hasattr(model, "decode")
    if inputs:
        stand_in = torch.zeros(1, dtype=model.dtype)
        workload = Workload.of(model, stand_in if is_autoencoder else {}, _first_output_loss, stand_in, notes=notes)
        return with_inputs(_round_trip(workload) if is_autoencoder else workload, inputs, options)
    cause, data = "", _Data(options)
    try:
        if is_autoencoder or ("timestep" in takes and model.config.get("in_channels")):
            workload = _autoencoder(model, data, notes) if is_autoencoder else _denoiser(model, data, sibling, notes)
            _try_without_values(workload)
            if data.taken:
                workload.choice, workload.read_files = data.taken.choice, data.taken.files()
            return workload
    except HalfwiseError:
        raise
    except Exception as error:
        cause = f" ({first_line(error)})"
    names = "x" if is_autoencoder else ", ".join(takes)
    raise HalfwiseError(
        f"Halfwise has no samples that suit this {type(model).__name__}{cause}. Give --inputs, with: {names}."
    )
