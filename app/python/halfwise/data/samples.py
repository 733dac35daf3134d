"""Gets the texts, pictures and sounds for a hub model: from the process that reads `--data`, or the built-in ones."""

import os
import pickle
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halfwise.base.progress import Progress
from halfwise.errors import HalfwiseError, SystemFailure
from halfwise.reading.messages import Columns, DataOptions, Needs, Order, Sample, Survey

WATCHED_SAMPLES = 32
"""The size of a watched run's spread. A capture stores its batches, and each is recorded under every plan."""

OWN_LABELS = "The samples have no labels, so the loss is taken against the stored model's own top predictions."
NOISE = "The inputs are random, since the folder holds no tokenizer or processor. Real data reaches other values."

_SENTENCES = [
    "The harbour was quiet that morning, and the boats had not yet gone out.",
    "She added the flour slowly, stirring until the sauce began to thicken.",
    "Prices rose by 3.2 percent in March, mostly because of fuel and rent.",
    "If the test fails again, check whether the cable is plugged in.",
    "Glaciers carry stones for centuries and leave them far from home.",
    "Nobody expected the youngest player to score twice in the final.",
    "Could you send me the report before the meeting on Thursday?",
    "The old bridge was closed for repairs, so we took the ferry instead.",
]

_BUILT_IN = {"text": "sentences", "image": "photographs", "audio": "sentences in a synthetic voice"}

# The working directory leaves Python's path, where a user's datasets.py would shadow the library.
_START = "import sys; sys.path = [p for p in sys.path if p]; from halfwise.reading.process import main; main()"


@dataclass
class SampleChoice:
    """Which samples a watched run has."""

    used: list[int]
    of: int | None
    """How many the data has. None for an iterator that was not read to its end."""


def is_sample_note(note: str) -> bool:
    """Whether a report's note is about the inputs, and so must go when they are replaced."""
    return note == OWN_LABELS or note.startswith(("The inputs are", "Samples are cut", "The loss is that of"))


class SampleReader:
    """One pass over the data, as a context. `most` is the size of a spread, or None for every sample.

    The files are read by Halfwise's own Python, so the user's environment needs none of the libraries for that.
    """

    def __init__(self, options: DataOptions, needs: Needs, most: int | None) -> None:
        self.columns = Columns()
        """Set by `survey`, also if that raises because a column is unclear."""
        self._order = Order(options, needs, most)
        self._process: subprocess.Popen[bytes] | None = None
        self._built_in: list[Sample] = []
        self._count = 0

    def __enter__(self) -> "SampleReader":
        if self._order.options.data or self._order.needs.kind != "text":
            python = Path(os.environ["HALFWISE_EXECUTABLE"]).with_name("halfwise-python")
            self._process = subprocess.Popen([python, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self._process.stdin
            with self._process.stdin as orders:
                pickle.dump(self._order, orders, protocol=4)
        return self

    def __exit__(self, *details: object) -> None:
        if self._process:
            with self._process:
                self._process.terminate()

    def survey(self, progress: Progress = lambda fraction, stage: None) -> Survey:
        """Waits until every row has been checked. Call it once, before iterating."""
        options = self._order.options
        survey = self._await_survey(progress) if self._process else self._choose_sentences()
        self._count = survey.chosen
        if not options.data:
            what = _BUILT_IN[self._order.needs.kind]
            survey.notes = [f"The inputs are built-in {what}. Your own data may reach other values."]
        return survey

    def __iter__(self) -> Iterator[Sample]:
        return (self._receive() for _ in range(self._count)) if self._process else iter(self._built_in)

    def _await_survey(self, progress: Progress) -> Survey:
        progress(-1, "Reading the data")
        self.columns = self._receive()
        while not isinstance(answer := self._receive(), Survey):
            progress(-1, f"Reading the data: {answer:,} samples")
        return answer

    def _choose_sentences(self) -> Survey:
        every, only = [Sample(*pair) for pair in enumerate(_SENTENCES)], self._order.options.only_sample
        self._built_in = every[int(only) : int(only) + 1] if only else every[: self._order.most]
        if not self._built_in:
            raise HalfwiseError(f"--only-sample is {only}, and the built-in sentences are 0 to {len(every) - 1}.")
        return Survey(len(every), len(self._built_in), {"text"}, [])

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            raise SystemFailure(f"The process that reads the data stopped unexpectedly, with {status=}.") from None
        if isinstance(answer, HalfwiseError):
            raise answer
        return answer


@dataclass
class WatchedSamples:
    samples: list[Sample]
    choice: SampleChoice

    def files(self) -> list[str]:
        return [sample.path for sample in self.samples if sample.path]


def watched_samples(
    options: DataOptions, needs: Needs, notes: list[str], usual: int = WATCHED_SAMPLES
) -> WatchedSamples:
    """Returns the spread for a watched run, of `usual` samples unless the user has chosen a number."""
    with SampleReader(options, needs, options.samples or usual) as reader:
        survey = reader.survey()
        samples = list(reader)
    notes += survey.notes
    return WatchedSamples(samples, SampleChoice([sample.index for sample in samples], survey.count))


def picture_of(sample: Sample) -> Any:
    from PIL import Image

    return Image.frombytes("RGB", sample.size, sample.content)


def sound_of(sample: Sample) -> Any:
    import numpy as np

    return np.frombuffer(sample.content, np.float32).copy()
