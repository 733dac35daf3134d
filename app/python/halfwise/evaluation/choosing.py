"""Decides which metrics to take, and loads those of the user's own."""

import os
import sys
from pathlib import Path
from typing import Any

from halfwise.base.user_code import describe
from halfwise.errors import HalfwiseError
from halfwise.evaluation import outputs
from halfwise.evaluation.metrics import LACKS, METRICS
from halfwise.evaluation.observing import OwnMetric
from halfwise.evaluation.scoring import Scoring
from halfwise.evaluation.streams import Item
from halfwise.live.workloads import Workload
from halfwise.sources.importing import import_file

_loaded: dict[Path, tuple[int, str]] = {}
"""The time of change and the module's name of each file of metrics that this process has imported."""


def own_metric(name: str) -> tuple[OwnMetric, Any]:
    """Loads "file.py:function". Also returns a value that differs in another process, and once the file is edited."""
    file, _, function = name.rpartition(":")
    path = Path(file).resolve()
    stamp = path.stat().st_ctime_ns if path.is_file() else 0
    if path in _loaded and _loaded[path][0] != stamp:
        sys.modules.pop(_loaded.pop(path)[1], None)
    try:
        module = sys.modules[_loaded[path][1]] if path in _loaded else import_file(file)
    except HalfwiseError:
        raise
    except (Exception, SystemExit) as error:
        raise HalfwiseError(f"{file} failed at {describe(error)}") from error
    _loaded[path] = stamp, module.__name__
    if not callable(found := getattr(module, function, None)):
        raise HalfwiseError(f"{file} has no function named {function!r}.")
    return found, (name, stamp, os.getpid(), id(module))


def usual_metrics(
    workload: Workload, first: Item, roles: set[str], scoring: Scoring, output: Any, wants_replies: bool
) -> list[str]:
    """Returns the metrics that suit the model and the data. `output` is as `Scoring.of` returns it."""
    task, labels, has_texts = workload.task, outputs.labels_of(first), isinstance(first.target, list) and first.samples
    if task != "other":
        has_answers = labels is not None and ("messages" not in roles or "answer" in roles)
        own = ["wer"] if has_texts else ["accuracy" if task == "classes" else "perplexity"] * has_answers
        return [*own, "kl", "agreement", *["generation"] * (task == "seq2seq" or (task == "causal" and wants_replies))]
    own = ["loss"] * (workload.subject.loss is not None and not first.samples and not workload.folder)
    if scoring.are_shown and (scores := scoring.scores(output, first)) is not None:
        is_labelled = labels is not None and labels.numel() == scores[..., 0].numel()
        return [*["perplexity" if scoring.predicts_next else "accuracy"] * is_labelled, *own, "kl", "agreement"]
    return [*own, "cosine" if outputs.has_embeddings(output) else "error"]


def check_metric(name: str, workload: Workload, first: Item) -> None:
    """Raises unless the model and the data have what a built-in metric needs."""
    has = {
        "labels": outputs.labels_of(first) is not None,
        "transcripts": bool(first.samples) and first.samples[0].target is not None,
        "text": bool(first.samples) and workload.task in ("causal", "seq2seq", "ctc"),
        "generate": workload.task in ("causal", "seq2seq"),
    }
    if name == "loss" and (workload.subject.loss is None or first.samples):
        raise HalfwiseError("The metric loss needs a source that returns a loss function. Try perplexity.")
    for need in METRICS[name].needs if name != "loss" else ():
        if not has[need]:
            raise HalfwiseError(f"The metric {name} needs {LACKS[need]}.")
