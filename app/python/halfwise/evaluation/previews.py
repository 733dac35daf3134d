"""Shows a sample as the model gets it: as text, as a small picture or as sound."""

import base64
import io
import wave
from typing import Any

import torch
from torch.nn import functional

from halfwise.base.dtypes import dtype_name
from halfwise.base.tensors import spanned_bytes
from halfwise.data.preprocessors import WATCHED_SECONDS, TextPreprocessor
from halfwise.data.samples import sound_of
from halfwise.evaluation.outputs import by_sample, token_mask
from halfwise.evaluation.streams import Item
from halfwise.live.workloads import Workload

_LONGEST_TEXT = 600
_PICTURE_SIDE = 112


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"


def _thumbnail(pixels: torch.Tensor) -> dict[str, Any]:
    """Stretches each channel's values over the range of a byte, which undoes a normalisation."""
    scale = _PICTURE_SIDE / max(pixels.shape[1:])
    size = [max(1, round(side * scale)) for side in pixels.shape[1:]]
    small = functional.interpolate(pixels[None].float().nan_to_num(), size, mode="bilinear", antialias=True)[0]
    small = small - small.amin((1, 2), keepdim=True)
    levels = (small / small.amax((1, 2), keepdim=True).clamp(min=1e-12) * 255).to(torch.uint8)
    rgb = levels.expand(3, -1, -1).permute(1, 2, 0).contiguous().cpu()
    return {"picture": base64.b64encode(spanned_bytes(rgb)).decode(), "picture_width": size[1]}


def _wav(sound: Any, rate: int) -> str:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((sound[: WATCHED_SECONDS * rate].clip(-1, 1) * 32767).astype("<i2").tobytes())
    return base64.b64encode(content.getvalue()).decode()


def preview(workload: Workload, item: Item, row: int, with_media: bool) -> dict[str, Any]:
    """Returns the fields of a `SamplePreview`, as core/report/quality/SamplePreview.h has them."""
    data, sample = workload.data, item.samples[row] if item.samples else None
    shown: dict[str, Any] = {"sample": item.indices[row]}
    inputs = [x[row] if x.dim() and len(x) == len(item.indices) else x for x in item.batch.tensors()]
    if isinstance(data, TextPreprocessor):
        tokens = by_sample(item.batch.kwargs["input_ids"], len(item.indices), token_mask(item))[row]
        shown |= {"input": _shortened(data.tokenizer.decode(tokens)), "length": f"{len(tokens):,} tokens"}
        if asked := [turn["content"] for turn in (sample and sample.messages) or () if turn["role"] == "user"]:
            shown["question"] = _shortened(str(asked[-1]))
    else:
        shapes = ", ".join(f"{dtype_name(x.dtype)}{[*x.shape]}" for x in inputs[:4])
        shown |= {"input": sample.file if sample and sample.file else shapes, "length": ""}

    needs = getattr(data, "needs", None)
    if sample and needs:
        shown["label"] = _shortened(sample.target or "") if sample.label is None else needs.classes[sample.label]
    if sample and needs and needs.kind == "audio":
        shown["length"] = f"{len(sample.content) / 4 / needs.sampling_rate:.1f} s"
        shown |= {"sound": _wav(sound_of(sample), needs.sampling_rate)} if with_media else {}
    elif inputs and inputs[0].dim() == 3 and len(inputs[0]) in (1, 3) and inputs[0].is_floating_point():
        shown["length"] = f"{inputs[0].shape[2]} × {inputs[0].shape[1]}"  # noqa: RUF001
        shown |= _thumbnail(inputs[0]) if with_media and inputs[0].numel() else {}
    return shown
