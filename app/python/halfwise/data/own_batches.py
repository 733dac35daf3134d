"""The batches that a source or `--inputs` brings: all of them to evaluate on, and a spread of them to watch."""

import inspect
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from halfwise.base.tensors import tensors_in
from halfwise.data.batches import TARGET_ARGUMENT, Batch, batch_of
from halfwise.data.loaders import divide_item
from halfwise.data.samples import SampleChoice
from halfwise.errors import CaptureError, HalfwiseError
from halfwise.reading.messages import DataOptions

_WATCHED_OF_A_LOADER = 16
_WATCHED_OF_A_LIST = 64
_MOST_READ_OF_AN_ITERATOR = 256
_MOST_SEARCHED_FOR_THE_LONGEST = 1024
_COSTLY_VALUES = 2**18


@dataclass
class OwnBatch:
    indices: list[int]
    """The samples that the batch holds: indices into a loader's data set, or else places in the order of arrival."""
    inputs: Any
    target: Any

    def batch(self, has_loss: bool) -> Batch:
        return batch_of(self.inputs, {TARGET_ARGUMENT: self.target} if has_loss and self.target is not None else {})

    def length(self) -> float:
        """Returns the number of input values for each sample."""
        return sum(tensor.numel() for tensor in _tensors(self.inputs)) / max(len(self.indices), 1)


def _tensors(inputs: Any) -> list[Any]:
    if isinstance(inputs, Batch):
        return inputs.tensors()
    return tensors_in(dict(inputs) if isinstance(inputs, Mapping) else inputs)


def _rows_in(inputs: Any) -> int:
    return next((len(tensor) for tensor in _tensors(inputs) if tensor.dim()), 1)


def _evenly(count: int, size: int) -> list[int]:
    """Draws one number from each of `size` equal stretches, so sorted classes all occur. The first is always 0."""
    chance, size = random.Random(0), min(size, count)
    return [chance.randrange(i * count // size, (i + 1) * count // size) if i else 0 for i in range(size)]


def _sampler_batches(loader: Any) -> list[list[Any]] | None:
    """Returns the data set's indices for each batch, or None if the loader can only be read from its start."""
    if type(loader) is not DataLoader or isinstance(loader.dataset, IterableDataset) or loader.batch_sampler is None:
        return None
    try:
        return [[*batch] for batch in itertools.islice(loader.batch_sampler, len(loader))]
    except TypeError:  # a sampler without a length may never end
        return None


class OwnBatches:
    """One batch, a list of them, a DataLoader or an iterator, with the targets.

    Args:
        function: Takes a batch. Its parameters tell which parts of a loader's item are inputs.
        options: The user's choices, or None for `halfwise.capture`, which takes a list whole.
        again: Returns a fresh iterator in the place of one that has been read.
    """

    def __init__(
        self,
        inputs: Any,
        targets: Any,
        function: Callable[..., Any],
        has_loss: bool,
        options: DataOptions | None = None,
        again: Callable[[], Any] | None = None,
    ) -> None:
        self._is_loader = isinstance(inputs, (DataLoader, Iterator))
        if not self._is_loader and not isinstance(inputs, list):
            inputs, targets = [inputs], None if targets is None else [targets]
        if targets is not None and not (isinstance(targets, list) and (self._is_loader or len(targets) == len(inputs))):
            count = "several" if self._is_loader else len(inputs)
            raise CaptureError(f"There are {count} batches, so targets must be a list of {count} entries.")
        self._inputs, self._targets, self._function, self._has_loss = inputs, targets, function, has_loss
        self._options, self._again = options or DataOptions(), again
        self._usual = _WATCHED_OF_A_LOADER if self._is_loader else _WATCHED_OF_A_LIST if options else len(inputs)
        self._notes: list[str] = []
        self.spread_note = ""
        """What `watched` has said of its choice, which does not hold for `every`."""
        self._keys = _sampler_batches(inputs) if targets is None else None
        if (size := self._options.batch_size) and self._keys:
            keys = [key for batch in self._keys for key in batch]
            self._keys = [keys[start : start + size] for start in range(0, len(keys), size)]
        self._indices = self._known_indices()

    def can_regroup(self) -> bool:
        """Whether `--batch-size` applies."""
        return self._keys is not None

    def count(self) -> int | None:
        """Returns the number of samples that `every` yields, or None if only reading them tells."""
        return None if self._indices is None else sum(len(self._indices[x]) for x in self._places(len(self._indices)))

    def every(self) -> Iterator[OwnBatch]:
        """Yields all batches, or as many as hold `--samples`."""
        if self._indices is not None:
            return self._load(self._places(len(self._indices)))
        inputs = self._again() if self._again and isinstance(self._inputs, Iterator) else self._inputs
        most = self._options.samples or math.inf
        return itertools.takewhile(lambda batch: next(iter(batch.indices), 0) < most, self._in_order(inputs))

    def watched(self, notes: list[str]) -> tuple[list[OwnBatch], SampleChoice]:
        """Returns a spread over the batches in their order, with the one whose samples are longest."""
        total = None if self._indices is None else sum(map(len, self._indices))
        if only := self._options.only_sample:
            batches = self._holding(int(only))
        elif self._indices is not None:
            batches = self._spread_of_known(len(self._indices))
        else:
            batches, total = self._spread_of_iterator()
        if not batches:
            raise CaptureError("There are no inputs. Give at least one batch.")
        used = [index for batch in batches for index in batch.indices]
        if len(used) != total:
            whole = f"the first {_MOST_READ_OF_AN_ITERATOR} batches" if total is None else f"the {total:,} samples"
            spread = f"a spread of {len(used):,} samples in {len(batches)} batches, of {whole}"
            self.spread_note = f"The inputs are {f'the batch with sample {only}' if only else spread}."
            notes.append(self.spread_note)
        notes += self._notes
        return batches, SampleChoice(used, total)

    def _known_indices(self) -> Sequence[Sequence[int]] | None:
        if self._keys is not None and all(type(key) is int for batch in self._keys for key in batch):
            return self._keys
        if self._is_loader and self._keys is None:
            return None
        sizes = [*map(len, self._keys)] if self._keys else [*map(_rows_in, self._inputs)]
        return [range(end - size, end) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]

    def _wanted(self, usual: int, rows: int) -> int:
        return math.ceil(self._options.samples / max(rows, 1)) or usual

    def _places(self, usual: int) -> list[int]:
        return _evenly(len(self._indices), self._wanted(usual, len(self._indices[0]))) if self._indices else []

    def _of_item(self, place: int, item: Any, indices: Iterable[int] | None, first: int = 0) -> OwnBatch:
        if self._targets is not None and place >= len(self._targets):
            raise CaptureError(f"There are more batches than the {len(self._targets)} targets. Give one for each.")
        inputs, target = item, None if self._targets is None else self._targets[place]
        if self._is_loader and self._targets is None:
            inputs, target = divide_item(item, [*inspect.signature(self._function).parameters.values()], self._has_loss)
            if self._has_loss and isinstance(item, (tuple, list)) and len(item) > 2:
                part = next(number for number, part in enumerate(item, 1) if part is target)
                self._notes = [
                    f"Of the {len(item)} parts of each item of the loader, part {part} is taken as the target."
                ]
        return OwnBatch([*(range(first, first + _rows_in(inputs)) if indices is None else indices)], inputs, target)

    def _load(self, places: list[int]) -> Iterator[OwnBatch]:
        assert self._indices is not None
        items: Iterable[Any] = (self._inputs[place] for place in places)
        if self._keys:
            kept = {key: getattr(self._inputs, key) for key in ("collate_fn", "num_workers", "worker_init_fn")}
            items = DataLoader(self._inputs.dataset, batch_sampler=[self._keys[place] for place in places], **kept)
        for place, item in zip(places, items, strict=True):
            yield self._of_item(place, item, self._indices[place])

    def _in_order(self, inputs: Iterable[Any]) -> Iterator[OwnBatch]:
        first = 0
        for place, item in enumerate(inputs):
            yield (batch := self._of_item(place, item, None, first))
            first += len(batch.indices)

    def _holding(self, sample: int) -> list[OwnBatch]:
        if self._indices is None:
            found = [*itertools.islice((x for x in self._in_order(self._inputs) if sample in x.indices), 1)]
        else:
            found = [*self._load([place for place, indices in enumerate(self._indices) if sample in indices][:1])]
        if not found:
            raise HalfwiseError(f"--only-sample is {sample}, and the source has no sample of that index.")
        return found

    def _spread_of_known(self, count: int) -> list[OwnBatch]:
        places = self._places(self._usual)
        chosen = dict(zip(places, self._load(places), strict=True))
        lengths = {batch.length() for batch in chosen.values()}
        is_costly = len(lengths) == 1 and max(lengths) * len(chosen[0].indices) > _COSTLY_VALUES  # as resized pictures
        others = [place for place in _evenly(count, _MOST_SEARCHED_FOR_THE_LONGEST) if place not in chosen]
        if others and not is_costly:
            place, longest = max(zip(others, self._load(others), strict=True), key=lambda pair: pair[1].length())
            if longest.length() > max(lengths):
                del chosen[min(places[1:] or places, key=lambda other: abs(other - place))]
                chosen[place] = longest
        return [chosen[place] for place in sorted(chosen)]

    def _spread_of_iterator(self) -> tuple[list[OwnBatch], int | None]:
        chance, kept, total, read = random.Random(0), list[tuple[float, OwnBatch]](), 0, 0
        most = _MOST_READ_OF_AN_ITERATOR if self._targets is None else len(self._targets)
        for read, batch in enumerate(itertools.islice(self._in_order(self._inputs), most), 1):
            total += len(batch.indices)
            kept.append((chance.random() if read > 1 else 0, batch))
            if len(kept) > self._wanted(self._usual, len(kept[0][1].indices)):
                longest = max(kept, key=lambda pair: pair[1].length())[1]
                kept.pop(max(range(len(kept)), key=lambda place: (kept[place][1] is not longest, kept[place][0])))
        return [batch for _, batch in kept], None if read == _MOST_READ_OF_AN_ITERATOR else total
