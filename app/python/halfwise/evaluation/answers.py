"""Spells out a sample's two answers, if they differ."""

import itertools
from collections.abc import Sequence
from typing import Any

from halfwise.data.preprocessors import Preprocessor
from halfwise.evaluation.comparing import Pair
from halfwise.evaluation.outputs import by_sample, token_mask
from halfwise.evaluation.streams import Item
from halfwise.live.workloads import Workload

_CONTEXT_TOKENS = 12
_YES = ("no", "yes")
_WRONG_BEYOND = 0.1
"""The relative error at which embeddings and other values count as another answer."""


def _shared_length(*sequences: Sequence[Any]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda items: len({*items}) == 1, zip(*sequences, strict=False)))


class Answers:
    def __init__(self, workload: Workload, spells_replies: bool, are_independent: bool) -> None:
        self._are_independent = are_independent
        self._task = workload.task
        data, writes = workload.data, workload.task in ("causal", "masked", "seq2seq", "ctc")
        self._tokenizer: Any = None
        if isinstance(data, Preprocessor) and data.load_tokenizer and writes:
            self._tokenizer = data.load_tokenizer()
        self._names = data.needs.classes if isinstance(data, Preprocessor) else ()
        if not self._names and not writes:
            names = getattr(getattr(workload.subject.model, "config", None), "id2label", None) or {}
            self._names = tuple(str(names[index]) for index in sorted(names))
        self._spells_replies = spells_replies or workload.task == "ctc"

    def spelled(self, tokens: list[int], is_reply: bool = True) -> str:
        if self._tokenizer is None:
            return "".join(f" {token}" for token in tokens)
        # A CTC tokenizer needs its blanks, which keep doubled letters apart.
        return str(self._tokenizer.decode(tokens, skip_special_tokens=is_reply and self._task != "ctc"))

    def texts(self, pair: Pair) -> tuple[str, str]:
        if not self._spells_replies:
            return "", ""
        return self.spelled(pair.plan.replies[pair.row]), self.spelled(pair.reference.replies[pair.row])

    def difference(self, pair: Pair, item: Item) -> dict[str, Any] | None:
        """Returns "plan" and "reference", with the start that they have "shared"."""
        found = self._of_replies(pair) if self._spells_replies else self._of_outputs(pair, item)
        if not pair.plan.finite[pair.row] and pair.reference.finite[pair.row]:
            return {"plan": "inf or NaN", "reference": (found or {}).get("reference") or pair.texts[1] or "finite"}
        return found

    def _of_replies(self, pair: Pair) -> dict[str, Any] | None:
        tokens = [pair.plan.replies[pair.row], pair.reference.replies[pair.row]]
        if tokens[0] == tokens[1] or (self._task == "ctc" and pair.texts[0] == pair.texts[1]):
            return None
        same = tokens[0][: _shared_length(*tokens)]
        shared = pair.texts[0][: _shared_length(*pair.texts, *[self.spelled(same)] * (self._task != "ctc"))]
        if self._task == "ctc":  # its tokens are letters, and people compare words
            shared = shared[: shared.rfind(" ") + 1]
        position = None if self._task == "ctc" else len(same) - (self._task == "seq2seq")
        return {"plan": pair.texts[0], "reference": pair.texts[1], "shared": shared, "position": position}

    def _of_outputs(self, pair: Pair, item: Item) -> dict[str, Any] | None:
        if not pair.reference.scores:
            field = "embeddings" if pair.reference.embeddings else "values"
            if not getattr(pair.reference, field) or (error := pair.error(field)) <= _WRONG_BEYOND:
                return None
            return {"plan": f"{error:.0%} off", "reference": ""}
        plan, reference = pair.scores.tops
        if not (places := (plan != reference).nonzero()).numel():
            return None
        place = int(places[0])
        if self._are_independent and len(plan) > 1:
            shared = f"{self._names[place]}: " if len(self._names) == len(plan) else f"at {place}: "
            return {"plan": shared + _YES[plan[place]], "reference": shared + _YES[reference[place]], "shared": shared}
        if self._tokenizer is None:
            classes, shared = pair.reference.scores[pair.row].shape[1], f"at {place}: " * (len(plan) > 1)
            names = self._names if len(self._names) == classes else range(classes)
            words = [f"{shared}{names[int(top[place])]}" for top in (plan, reference)]
        else:
            context = self._context(pair, item, place)[-_CONTEXT_TOKENS:]
            words = [self.spelled([*context, int(top[place])], is_reply=False) for top in (plan, reference)]
            shared = words[0][: _shared_length(*words, self.spelled(context, is_reply=False))]
        return {"plan": words[0], "reference": words[1], "shared": shared, "position": place if len(plan) > 1 else None}

    def _context(self, pair: Pair, item: Item, place: int) -> list[int]:
        """Returns the tokens before the one that is predicted at a position."""
        if self._task == "seq2seq":
            return (
                pair.reference.replies[pair.row][1 : place + 1] if pair.truth is None else pair.truth[:place].tolist()
            )
        tokens = by_sample(item.batch.kwargs["input_ids"], len(item.indices), token_mask(item))[pair.row]
        return tokens[: place + (self._task == "causal")].tolist()
