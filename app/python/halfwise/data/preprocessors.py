"""Turns samples into a model's tensors, through its own tokenizer, image processor or feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch

from halfwise.data.samples import picture_of, sound_of
from halfwise.errors import HalfwiseError, first_line
from halfwise.io.tensor_files import Tensors
from halfwise.reading.messages import DataOptions, Needs, Sample

Task = Literal["causal", "masked", "seq2seq", "ctc", "classes", "other"]
"""What a model predicts: the next token, hidden tokens, a sequence, a transcript by frames, or one class."""

BATCH_SIZE = 2
IGNORED_LABEL = -100
WATCHED_TOKENS = 4096
WATCHED_SECONDS = 30

_SHORT_TOKENS = 128
_LONG_TOKENS = 512


def _in_batches(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Preprocessor(ABC):
    """The way from the samples of any data to one model's inputs."""

    def __init__(self, task: Task, needs: Needs, load_tokenizer: Callable[[], Any] | None) -> None:
        self.task = task
        self.needs = needs
        self.load_tokenizer = load_tokenizer
        """Returns the tokenizer that spells the model's inputs or its answers."""

    @abstractmethod
    def watched(self, samples: list[Sample], options: DataOptions, notes: list[str]) -> list[Tensors]:
        """Returns the batches of a watched run, in the samples' order."""

    def _with_classes(self, batch: Tensors, samples: list[Sample]) -> Tensors:
        has_labels = samples[0].label is not None
        return batch | ({"labels": torch.tensor([sample.label for sample in samples])} if has_labels else {})


@dataclass
class Tokenised:
    sample: Sample
    inputs: dict[str, list[int]]
    target: list[int] | None
    is_cut: bool

    def __len__(self) -> int:
        return len(self.inputs["input_ids"])


class TextPreprocessor(Preprocessor):
    """`positions` is the length that the model cannot exceed, and `usual_length` the one that it was made for."""

    def __init__(
        self, task: Task, needs: Needs, tokenizer: Any, positions: int, usual_length: int, can_pad: bool
    ) -> None:
        super().__init__(task, needs, lambda: tokenizer)
        self.tokenizer = tokenizer
        self.can_pad = can_pad and tokenizer.pad_token is not None
        self.positions = positions
        self._usual_length = min(usual_length, positions)

    def limit(self, options: DataOptions) -> int:
        return min(options.max_tokens or self._usual_length, self.positions)

    def tokenised(self, sample: Sample, limit: int) -> Tokenised:
        texts = [self._conversation(sample, sample.messages)] if sample.messages else self._texts(sample, True)
        settings = {"add_special_tokens": not sample.messages, "truncation": True}
        # One token more shows whether the sample is cut. The tokenizer cuts it, so that its closing token stays.
        inputs = self.tokenizer(*texts, max_length=limit + 1, **settings)
        if is_cut := len(inputs["input_ids"]) > limit:
            inputs = self.tokenizer(*texts, max_length=limit, **settings)
        if not inputs["input_ids"]:
            raise HalfwiseError(f"The tokenizer makes no token of sample {sample.index}. Remove that sample.")
        target = None
        if sample.target is not None and self.task == "seq2seq":
            target = self.tokenizer(text_target=sample.target, truncation=True, max_length=limit)["input_ids"]
        return Tokenised(sample, dict(inputs), target, is_cut)

    def prompt(self, sample: Sample) -> list[int]:
        """Returns the tokens that a reply follows: a conversation before its last answer, or a text with no target."""
        if not sample.messages:
            return list(self.tokenizer(*self._texts(sample, False), verbose=False)["input_ids"])
        has_answer = sample.messages[-1]["role"] == "assistant" and len(sample.messages) > 1
        text = self._conversation(sample, sample.messages[:-1] if has_answer else sample.messages)
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def padded(self, rows: list[Tokenised], length: int, side: str | None = None) -> Tensors:
        """Returns a batch of that many tokens a row, with the labels that the samples or the task give."""
        inputs = [row.inputs for row in rows]
        padding = "max_length" if any(len(row) < length for row in rows) else False
        batch = dict(self.tokenizer.pad(inputs, padding, length, padding_side=side, return_tensors="pt", verbose=False))
        if self.task == "masked" and self.tokenizer.mask_token_id is not None:
            ids = batch["input_ids"]
            is_word = ~torch.isin(ids, torch.tensor(self.tokenizer.all_special_ids)) & (batch["attention_mask"] != 0)
            hidden = (torch.arange(ids.shape[1]) % 5 == 1) & is_word
            batch["labels"] = ids.masked_fill(~hidden, IGNORED_LABEL)
            batch["input_ids"] = ids.masked_fill(hidden, self.tokenizer.mask_token_id)
        elif rows[0].target is not None:
            targets = [torch.tensor(row.target, dtype=torch.int64) for row in rows]
            batch["labels"] = torch.nn.utils.rnn.pad_sequence(targets, True, IGNORED_LABEL)
        return self._with_classes(batch, [row.sample for row in rows])

    def watched(self, samples: list[Sample], options: DataOptions, notes: list[str]) -> list[Tensors]:
        limit = self.limit(options) if options.max_tokens else min(self.limit(options), WATCHED_TOKENS)
        rows = [self.tokenised(sample, limit) for sample in samples]
        if any(row.is_cut for row in rows):
            notes.append(f"Samples are cut at {limit:,} tokens." + " See --max-tokens." * (limit < self.positions))
        groups = _in_batches(rows, (options.batch_size or BATCH_SIZE) if self.can_pad else 1)
        if not options.batch_size:  # padding a long sample's neighbour would double the memory of the largest batch
            groups = [x for y in groups for x in (_in_batches(y, 1) if max(map(len, y)) > _LONG_TOKENS else [y])]

        # Each shape needs traces of its own, so batches of a similar length are padded alike.
        def kind(length: int) -> int:
            return (max(length, _SHORT_TOKENS) - 1).bit_length() if self.can_pad else length

        lengths = [max(map(len, group)) for group in groups]
        widths = {kind(length): length for length in sorted(lengths)}
        batches = [self.padded(group, widths[kind(length)]) for group, length in zip(groups, lengths, strict=True)]
        if self.task == "masked" and "labels" in batches[0]:
            notes.append("The loss is that of guessing every fifth token.")
        return batches

    def _texts(self, sample: Sample, with_target: bool) -> list[str]:
        texts = [sample.text, *filter(None, [sample.text_pair])]
        if self.task != "causal":
            return texts
        return ["\n".join(texts) + (f" {sample.target}" if with_target and sample.target else "")]

    def _conversation(self, sample: Sample, messages: list[dict[str, Any]]) -> str:
        if not self.tokenizer.chat_template:
            raise HalfwiseError(
                "The data holds conversations, and this model's tokenizer has no chat template. Use its instruction-"
                "tuned variant, or give plain text."
            )
        awaits_reply = messages[-1]["role"] != "assistant"
        try:
            return str(self.tokenizer.apply_chat_template(messages, add_generation_prompt=awaits_reply, tokenize=False))
        except Exception as error:
            raise HalfwiseError(f"The chat template refuses sample {sample.index}: {first_line(error)}") from None


class MediaPreprocessor(Preprocessor):
    """A preprocessor of pictures or sounds, which has no tokens to pad."""

    @abstractmethod
    def encoded(self, samples: list[Sample]) -> Tensors: ...

    @abstractmethod
    def batch_size(self, first: Sample, wanted: int, usual: int) -> int:
        """Returns how many samples to put in a batch. `wanted` is the user's number, or 0."""

    def watched(self, samples: list[Sample], options: DataOptions, notes: list[str]) -> list[Tensors]:
        size = self.batch_size(samples[0], options.batch_size, BATCH_SIZE)
        return [self.encoded(group) for group in _in_batches(samples, size)]


class PicturePreprocessor(MediaPreprocessor):
    """`process` takes PIL images, and returns the model's inputs with "pixel_values" among them."""

    _LARGE = 512 * 512  # detectors take pictures 15 times the size of a classifier's

    def __init__(
        self, task: Task, needs: Needs, process: Callable[[list[Any]], Tensors], load_tokenizer: Any = None
    ) -> None:
        super().__init__(task, needs, load_tokenizer)
        self._process = process

    def encoded(self, samples: list[Sample]) -> Tensors:
        return self._with_classes(self._process([*map(picture_of, samples)]), samples)

    def is_large(self, sample: Sample) -> bool:
        return self.encoded([sample])["pixel_values"].shape[-2:].numel() > self._LARGE

    def batch_size(self, first: Sample, wanted: int, usual: int) -> int:
        return wanted or (1 if self.is_large(first) else usual)


class SoundPreprocessor(MediaPreprocessor):
    def __init__(self, task: Task, needs: Needs, extractor: Any, load_tokenizer: Callable[[], Any]) -> None:
        super().__init__(task, needs, load_tokenizer)
        self._extractor = extractor
        self.most_seconds: float | None = None
        """The one length to which the extractor pads or cuts every sound, as Whisper's does."""
        if hasattr(extractor, "n_samples"):
            self.most_seconds = extractor.n_samples / extractor.sampling_rate

    def seconds_of(self, sample: Sample) -> float:
        return len(sample.content) / 4 / self.needs.sampling_rate

    def encoded(self, samples: list[Sample]) -> Tensors:
        sounds = [*map(sound_of, samples)]
        inputs = self._extractor(sounds, sampling_rate=self.needs.sampling_rate, return_tensors="pt")
        return self._with_classes(dict(inputs), samples)

    def batch_size(self, first: Sample, wanted: int, usual: int) -> int:
        return (wanted or 1) if self.most_seconds else 1  # many models have no mask, and would hear the padding

    def watched(self, samples: list[Sample], options: DataOptions, notes: list[str]) -> list[Tensors]:
        seconds = min(self.most_seconds or WATCHED_SECONDS, WATCHED_SECONDS)
        if any(self.seconds_of(sample) > seconds for sample in samples):
            notes.append(f"Samples are cut at {seconds:g} seconds.")
        for sample in samples:
            sample.content = sample.content[: round(seconds * self.needs.sampling_rate) * 4]
        return super().watched(samples, options, notes)
