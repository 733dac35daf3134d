"""Low-bit formats in plain PyTorch, with the values of core/numeric/lowbit on any device. See docs/plans.md."""

import re
from dataclasses import dataclass, replace

import torch
from torch.nn import functional

_SHORT_NAMES = {"int8": "int8_channel", "fp8": "fp8_channel", "int4": "int4_g128_asym"}
_FLOATS = {
    "fp8_tensor": (8, "tensor", 0),
    "fp8_channel": (8, "row", 0),
    "fp8_block": (8, "block", 128),
    "mxfp8": (8, "mx", 32),
    "mxfp4": (4, "mx", 32),
    "nvfp4": (4, "nv", 16),
}
_INTEGERS = re.compile(r"int([2-8])_(?:channel|g([1-9][0-9]{0,9})(_asym)?)")
_E2M1_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_BAND_VALUES = 2**19


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    is_integer: bool
    scaling: str
    """"tensor", "block", "row" for a row or a group within one, "mx" or "nv"."""
    group: int
    """The neighbours in a row that share a scale, or 0 for the whole row."""
    is_asymmetric: bool = False
    rounds_inputs: bool = False

    @staticmethod
    def named(text: str) -> "Format | None":
        """Reads a long or a short name in lower case."""
        bare = text.removesuffix("+a")
        with_inputs, bare = bare != text or text == "fp8", _SHORT_NAMES.get(bare, bare)
        name = bare + "+a" * with_inputs
        if bare in _FLOATS:
            bits, scaling, group = _FLOATS[bare]
            return Format(name, bits, False, scaling, group, False, with_inputs)
        found = _INTEGERS.fullmatch(bare)
        if not found or int(found[2] or 0) >= 2**32:
            return None
        return Format(name, int(found[1]), True, "row", int(found[2] or 0), bool(found[3]), with_inputs)

    def of_inputs(self) -> "Format":
        if self.scaling in ("mx", "nv"):
            return self
        group = self.group if self.scaling == "block" else 0
        return replace(self, bits=8, scaling="row", group=group, is_asymmetric=False)

    def range(self) -> tuple[float, float]:
        """Returns the least and the greatest number that a code stands for."""
        if self.is_integer:
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return (-448, 448) if self.bits == 8 else (-6, 6)


def _divided(values: torch.Tensor, divisor: float) -> torch.Tensor:
    """CUDA would multiply by the reciprocal of a plain number, which rounds otherwise."""
    return values / values.new_full((), divisor)


def _nearest_e4m3(values: torch.Tensor) -> torch.Tensor:
    return values.clamp(-448, 448).to(torch.float8_e4m3fn).to(values.dtype)


def _nearest_levels(scaled: torch.Tensor, kind: Format) -> torch.Tensor:
    if kind.is_integer:
        return scaled.clamp(*kind.range()).round_()
    if kind.bits == 8:
        return _nearest_e4m3(scaled)
    limited = scaled.clamp(-6, 6)
    size = limited.abs()
    step = size.new_ones(size.shape).masked_fill_(size < 2, 0.5).masked_fill_(size >= 4, 2)
    return (limited / step).round_().mul_(step)


def _mx_scales(peaks: torch.Tensor, kind: Format) -> torch.Tensor:
    """Adding a quarter to the mantissa and cutting that off moves a peak from 1.75 times a power of 2 to the next."""
    unit = round(1 / torch.finfo(peaks.dtype).eps)
    powers = ((peaks.view(_INTEGER_OF_SIZE[peaks.itemsize]) + unit // 4) & -unit).view(peaks.dtype)
    scales = (powers.double() * (2.0**-8 if kind.bits == 8 else 2.0**-2)).clamp_min(2.0**-127).to(peaks.dtype)
    return scales.masked_fill(scales == 0, 1)


def _rounded_groups(groups: torch.Tensor, kind: Format, shared: torch.Tensor | None) -> torch.Tensor:
    """`shared` is the peak of each group where that reaches beyond it, or NVFP4's global scale."""
    (low, high), epsilon = kind.range(), torch.finfo(groups.dtype).eps
    if kind.is_asymmetric:
        least, most = groups.amin(-1, keepdim=True).clamp_max(0), groups.amax(-1, keepdim=True).clamp_min(0)
        scales = _divided(most - least, high - low)
        zeros = (low - least / scales).clamp(low, high).round_().nan_to_num_(0)
        scales = scales.masked_fill(scales == 0, epsilon)
        return _nearest_levels((groups / scales).add_(zeros), kind).sub_(zeros).mul_(scales)

    peaks = groups.detach().abs().amax(-1, keepdim=True) if shared is None or kind.scaling == "nv" else shared
    if kind.scaling == "mx":
        scales = _mx_scales(peaks, kind)
    elif kind.scaling == "nv":
        wide = _divided(peaks, high).to(torch.promote_types(peaks.dtype, torch.float32))
        scales = _nearest_e4m3(wide if shared is None else wide * shared)
        scales = scales.masked_fill(scales == 0, 0.125)
        scales = scales if shared is None else scales / shared
    else:
        scales = _divided(peaks, (high - low) / 2)
        scales = scales.masked_fill(scales == 0, epsilon)
    return (_nearest_levels(groups / scales, kind) * scales).to(groups.dtype)


def _grouped(values: torch.Tensor, kind: Format) -> torch.Tensor:
    return torch.unflatten(values, -1, (-1, kind.group or values.shape[-1]))


def rounded_input(kind: Format, values: torch.Tensor) -> torch.Tensor:
    """Returns what a layer whose format has "+a" makes of its input."""
    if not values.numel() or not values.dim():
        return values
    return _rounded_groups(_grouped(values, kind.of_inputs()), kind.of_inputs(), None).flatten(-2)


def global_scale(peaks: list[torch.Tensor]) -> torch.Tensor:
    """Returns NVFP4's global scale for the weights that share one, from the peak of each in its layer's dtype."""
    scale = torch.stack([peak.cpu() for peak in peaks]).max().reciprocal() * (448 * 6)
    return scale.masked_fill(scale.isinf(), 1).float().reshape(1)


def rounded_weight(kind: Format, weight: torch.Tensor, overall: torch.Tensor | None = None) -> torch.Tensor:
    """Returns the nearest values that a weight has in a format. `overall` is NVFP4's global scale."""
    result = torch.empty(weight.shape, dtype=weight.dtype, device=weight.device)
    shared = (
        weight.abs().max() if kind.scaling == "tensor" else overall if overall is None else overall.to(weight.device)
    )
    # A CPU is several times as fast on rows that stay in its cache.
    rows = max(_BAND_VALUES // weight.shape[1], 1) if weight.is_cpu else len(weight)
    for band, into in zip(
        *(x.split(kind.group if kind.scaling == "block" else rows) for x in (weight, result)), strict=True
    ):
        groups = _grouped(band, kind)
        peaks = groups.abs().amax((0, 2), keepdim=True) if kind.scaling == "block" else shared
        into.copy_(_rounded_groups(groups, kind, peaks).flatten(-2))
    return result


def decoded_weight(kind: Format, stored: dict[str, torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    """Returns the values of a file of GPTQ's codes, which docs/formats.md describes."""
    codes, scales = _grouped(stored["codes"], kind), (stored["scales"] / stored["global_scale"]).unsqueeze(-1)
    if kind.is_integer:
        zeros = stored["zeros"].unsqueeze(-1).to(scales.dtype) if kind.is_asymmetric else 2 ** (kind.bits - 1)
        levels = codes.to(scales.dtype).sub_(zeros)
    elif kind.bits == 8:
        levels = codes.view(torch.float8_e4m3fn).to(scales.dtype)
    else:
        table = scales.new_tensor([*_E2M1_SIZES, *(-size for size in _E2M1_SIZES)])
        levels = functional.embedding(codes.int(), table.unsqueeze(1)).squeeze(-1)
    return levels.mul_(scales).to(dtype).flatten(-2)
