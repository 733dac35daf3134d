"""Sets the plan's observation of one sample beside the reference's."""

import functools
from dataclasses import dataclass

import torch

from halfwise.data.preprocessors import IGNORED_LABEL
from halfwise.errors import HalfwiseError
from halfwise.evaluation.observing import Observation
from halfwise.reading.messages import Sample

_VALUES_AT_ONCE = 2**18
_LEAST_LOG_PROBABILITY = -60.0
"""Keeps masked scores finite, and products of probabilities clear of the subnormal numbers, which are slow."""


def _top(scores: torch.Tensor) -> torch.Tensor:
    """Returns `scores.argmax(1)`. That has no SIMD kernel, so a vocabulary is first narrowed down to one block."""
    size = 256
    if scores.shape[1] < 8 * size or not scores.is_cpu:
        return scores.argmax(1)
    whole = scores.shape[1] // size * size
    peaks = torch.cat([scores[:, :whole].unflatten(1, (-1, size)).amax(2), scores[:, whole - 1 :].amax(1, True)], 1)
    columns = (peaks.argmax(1, keepdim=True) * size + torch.arange(size)).clamp(max=scores.shape[1] - 1)
    return columns.gather(1, scores.gather(1, columns).argmax(1, keepdim=True))[:, 0]


@dataclass
class ScoreFigures:
    """Each pair is the plan's and the reference's."""

    tops: tuple[torch.Tensor, torch.Tensor]
    losses: tuple[float, float]
    """The sums of the cross-entropy over the positions that have a right class."""
    divergence: float


@dataclass
class Pair:
    plan: Observation
    reference: Observation
    row: int
    index: int
    """The sample's index in the data."""
    sample: Sample | None
    truth: torch.Tensor | None
    texts: tuple[str, str] = ("", "")
    """The replies, spelled out."""

    def known(self) -> torch.Tensor:
        """Returns the right class at each position, which is -100 where there is none."""
        positions, classes = self.reference.scores[self.row].shape
        truth = torch.full([positions], IGNORED_LABEL) if self.truth is None else self.truth
        if len(truth) != positions:
            raise HalfwiseError(
                f"Sample {self.index} has {len(truth)} labels, and the model scores {positions} positions of it."
            )
        if (unknown := truth[(truth != IGNORED_LABEL) & ((truth < 0) | (truth >= classes))]).numel():
            raise HalfwiseError(
                f"Sample {self.index} has the label {unknown[0]}, and the model's classes are 0 to {classes - 1}. If "
                "it marks what to leave out, make it -100 or the ignore_index of the source's loss."
            )
        return truth

    @functools.cached_property
    def scores(self) -> ScoreFigures:
        """Goes through the scores in pieces that stay in the processor's cache."""
        plan, reference = self.plan.scores[self.row], self.reference.scores[self.row]
        if plan.shape != reference.shape:
            raise HalfwiseError(f"The scores have the shape {[*plan.shape]}, and the reference's {[*reference.shape]}.")
        truth, wide = self.known().to(plan.device), torch.promote_types(reference.dtype, torch.float32)
        rows = max(1, _VALUES_AT_ONCE * (1 if plan.is_cpu else 64) // plan.shape[1])
        tops, picked, divergences = ([], []), ([], []), []  # type: ignore[var-annotated]
        for *pieces, right in zip(plan.split(rows), reference.split(rows), truth.clamp(min=0).split(rows), strict=True):
            logs = []
            for piece, top, losses in zip(pieces, tops, picked, strict=True):
                piece = piece.to(plan.device, wide)
                top.append(_top(piece))
                logs.append(piece.log_softmax(1))
                losses.append(logs[-1].gather(1, right[:, None])[:, 0])
            q, p = (x.clamp_(min=_LEAST_LOG_PROBABILITY) for x in logs)
            # The sum of p (e^d - 1 - d) equals the usual one. Its terms do not cancel, so a tiny KL keeps its digits.
            difference = q.sub_(p)
            divergences.append(difference.expm1().sub_(difference).mul_(p.exp_()).sum(1))
        first, second = (-torch.cat(x)[truth != IGNORED_LABEL].double().sum().item() for x in picked)
        return ScoreFigures(
            (torch.cat(tops[0]).cpu(), torch.cat(tops[1]).cpu()),
            (first, second),
            torch.cat(divergences).double().sum().item(),
        )

    def error(self, field: str) -> float:
        """Returns the relative L2 distance of the "values" or the "embeddings". Equal infinities count as equal."""
        plan, reference = (getattr(x, field)[self.row].double().cpu() for x in (self.plan, self.reference))
        if plan.shape != reference.shape:
            return torch.inf
        kept = ~(reference.isinf() & (plan == reference))
        distance = (plan - reference)[kept].norm()
        return float(distance and distance / reference[kept].norm())
