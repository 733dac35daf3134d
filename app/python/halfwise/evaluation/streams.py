"""Streams all the data of a workload as batches."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from halfwise.base.progress import Progress
from halfwise.data.batches import Batch
from halfwise.data.own_batches import OwnBatches
from halfwise.data.preprocessors import (
    IGNORED_LABEL,
    MediaPreprocessor,
    SoundPreprocessor,
    TextPreprocessor,
    Tokenised,
)
from halfwise.data.samples import SampleReader
from halfwise.io.tensor_files import Tensors
from halfwise.live.workloads import Workload
from halfwise.reading.messages import DataOptions, Sample
from halfwise.runtime import cast_floats

_TOKENS_IN_A_BATCH = {"cpu": 1024, "cuda": 4096}
_SAMPLES_IN_A_BATCH = {"cpu": 16, "cuda": 64}
_SORTED_AT_ONCE = 128


@dataclass
class Item:
    """A batch with what is known of its samples."""

    indices: list[int]
    batch: Batch
    target: Any
    """What a metric of the user's own gets: a loader's target, classes, tokens with -100 for none, or transcripts."""
    samples: list[Sample] = field(default_factory=list)
    """Empty for a source's own batches."""


def _chunks(samples: Iterator[Sample], size: int) -> Iterator[list[Sample]]:
    return iter(lambda: [*itertools.islice(samples, size)], [])


def item_of(workload: Workload, tensors: Tensors, indices: list[int], samples: list[Sample]) -> Item:
    """Makes an item of a hub model's inputs, without the labels from which the model would compute a needless loss."""
    first = workload.batches[0]
    dtype = next((x.dtype for x in first.without_target().tensors() if x.is_floating_point()), torch.float32)
    tensors = dict(cast_floats(tensors, dtype))
    target: Any = tensors.get("labels") if workload.task in ("seq2seq", "other") else tensors.pop("labels", None)
    if workload.task == "causal" and target is None:
        target = tensors["input_ids"].masked_fill(tensors.get("attention_mask", torch.ones(())) == 0, IGNORED_LABEL)
    if target is None and samples and samples[0].target is not None:
        target = [sample.target for sample in samples]
    return Item(indices, Batch((*tensors.values(),), {}) if first.args else Batch((), tensors), target, samples)


class Stream:
    """One pass over the data, whose reader ends with `cleanup`."""

    def __init__(
        self, workload: Workload, options: DataOptions, device: torch.device, progress: Progress, cleanup: ExitStack
    ) -> None:
        self._workload, self._options, self._device = workload, replace(options, only_sample=""), device
        self.notes: list[str] = []
        self.roles: set[str] = set()
        self._cut, self._cut_at = 0, ""
        if isinstance(workload.data, OwnBatches):
            self.count = workload.data.count()
            self.items = self._own(workload.data)
            return
        reader = cleanup.enter_context(SampleReader(self._options, workload.data.needs, options.samples or None))
        survey = reader.survey(progress)
        self.count, self.notes, self.roles = survey.chosen, survey.notes, survey.roles
        if isinstance(workload.data, TextPreprocessor):
            self.items = self._texts(workload.data, iter(reader))
        elif isinstance(workload.data, MediaPreprocessor):
            self.items = self._media(workload.data, iter(reader))

    def all_notes(self) -> list[str]:
        """Returns the notes, with one on the samples that were cut so far."""
        cut = f"{self._cut:,} {'sample is' if self._cut == 1 else 'samples are'} cut at {self._cut_at}."
        return self.notes + [cut] * bool(self._cut)

    def _own(self, data: OwnBatches) -> Iterator[Item]:
        self.notes = [x for x in self._workload.notes if x.startswith("The inputs are") and x != data.spread_note]
        for own in data.every():
            if self._workload.folder and isinstance(own.inputs, dict):
                yield item_of(self._workload, own.inputs, own.indices, [])
            else:
                yield Item(own.indices, own.batch(has_loss=False), own.target)

    def _texts(self, data: TextPreprocessor, samples: Iterator[Sample]) -> Iterator[Item]:
        """Batches texts of like length, so that little is padding."""
        limit, size = data.limit(self._options), self._options.batch_size if data.can_pad else 1
        self._cut_at, kind = f"{limit:,} token{'s' * (limit > 1)}", self._device.type

        def item(rows: list[Tokenised]) -> Item:
            own = [row.sample for row in rows]
            return item_of(self._workload, data.padded(rows, len(rows[-1]), "right"), [x.index for x in own], own)

        for chunk in _chunks(samples, size * max(_SORTED_AT_ONCE // size, 1) if size else _SORTED_AT_ONCE):
            rows = list[Tokenised]()
            for row in sorted((data.tokenised(sample, limit) for sample in chunk), key=len):
                is_full = (
                    len(rows) == _SAMPLES_IN_A_BATCH[kind] or (len(rows) + 1) * len(row) > _TOKENS_IN_A_BATCH[kind]
                )
                if rows and (len(rows) == size if size else is_full):
                    yield item(rows)
                    rows = []
                rows.append(row)
                self._cut += row.is_cut
            yield item(rows)

    def _media(self, data: MediaPreprocessor, samples: Iterator[Sample]) -> Iterator[Item]:
        first = next(samples)
        size = data.batch_size(first, self._options.batch_size, _SAMPLES_IN_A_BATCH[self._device.type] // 2)
        for chunk in _chunks(itertools.chain([first], samples), size):
            if isinstance(data, SoundPreprocessor) and data.most_seconds:
                self._cut += sum(data.seconds_of(sample) > data.most_seconds for sample in chunk)
                self._cut_at = f"{data.most_seconds:g} seconds"
            yield item_of(self._workload, data.encoded(chunk), [sample.index for sample in chunk], chunk)
