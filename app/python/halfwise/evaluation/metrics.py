"""The built-in metrics. Each has a row here, and one in `kMetrics` in core/report/quality/Metrics.h."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import torch

from halfwise.data.preprocessors import IGNORED_LABEL
from halfwise.evaluation.comparing import Pair

Figures = tuple[float, float, float]
"""A sample's sum under the plan, its sum under the reference, and the count by which such sums are divided."""


def _perplexity(pair: Pair) -> Figures:
    return *pair.scores.losses, int((pair.known() != IGNORED_LABEL).sum())


def _kl(pair: Pair) -> Figures:
    return pair.scores.divergence, 0, len(pair.scores.tops[0])


def _agreement(pair: Pair) -> Figures:
    plan, reference = pair.scores.tops
    return int((plan == reference).sum()) * pair.plan.finite[pair.row], len(plan), len(plan)


def _accuracy(pair: Pair) -> Figures:
    truth, runs = pair.known(), (pair.plan, pair.reference)
    plan, reference = (
        int((x == truth).sum()) * run.finite[pair.row] for x, run in zip(pair.scores.tops, runs, strict=True)
    )
    return plan, reference, int((truth != IGNORED_LABEL).sum())


def _generation(pair: Pair) -> Figures:
    return int(pair.plan.replies[pair.row] == pair.reference.replies[pair.row] and pair.plan.finite[pair.row]), 1, 1


def _words(text: str) -> list[str]:
    return "".join(x for x in text.lower() if not unicodedata.category(x).startswith("P")).split()


def edit_distance(first: list[str], second: list[str]) -> int:
    """Returns the fewest substitutions, insertions and deletions. The user's environment need not have jiwer."""
    costs = list(range(len(second) + 1))
    for row, word in enumerate(first, 1):
        earlier, costs = costs, [row]
        for column, other in enumerate(second):
            costs.append(min(earlier[column] + (word != other), earlier[column + 1] + 1, costs[column] + 1))
    return costs[-1]


def _wer(pair: Pair) -> Figures:
    truth = _words((pair.sample and pair.sample.target) or "")
    return edit_distance(truth, _words(pair.texts[0])), edit_distance(truth, _words(pair.texts[1])), len(truth)


def _cosine(pair: Pair) -> Figures:
    plan, reference = (x.embeddings[pair.row].double().cpu() for x in (pair.plan, pair.reference))
    if plan.shape != reference.shape or plan.equal(reference):
        return (count := int(reference.numel() > 0)) * plan.equal(reference), count, count
    return float(torch.cosine_similarity(plan, reference, 0, eps=1e-30)), 1, 1


def _error(pair: Pair) -> Figures:
    return pair.error("values"), 0, int(pair.reference.values[pair.row].numel() > 0)


@dataclass(frozen=True)
class Metric:
    field: str
    """The list of an `Observation` that the metric reads."""
    figures: Callable[[Pair], Figures]
    needs: tuple[str, ...] = ()
    """Keys of `LACKS`."""


METRICS = {
    "perplexity": Metric("scores", _perplexity, ("labels",)),
    "accuracy": Metric("scores", _accuracy, ("labels",)),
    "wer": Metric("replies", _wer, ("text", "transcripts")),
    "kl": Metric("scores", _kl),
    "agreement": Metric("scores", _agreement),
    "generation": Metric("replies", _generation, ("generate",)),
    "cosine": Metric("embeddings", _cosine),
    "error": Metric("values", _error),
}

LACKS = {
    "labels": "the right class or tokens of each sample. Name their column with --column label=NAME or target=NAME, or "
    "have the source's loader yield them as integers",
    "transcripts": "a transcript of each sample. Name their column with --column target=NAME",
    "text": "a model that writes text, with its tokenizer",
    "generate": "a transformers model that generates",
}
