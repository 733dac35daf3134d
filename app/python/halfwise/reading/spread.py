"""Chooses a few samples that stand for all, in one pass and in memory that does not grow with their number."""

import heapq
import random
from collections.abc import Hashable

_MOST_GROUPS = 30_000


class Spread:
    """A seeded draw that takes from each class in turn, and always has the longest sample."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._chance = random.Random(0)
        self._lots: dict[Hashable, list[tuple[float, int]]] = {}
        """For each group, a heap of the highest lots with their samples."""
        self._longest = (0.0, 0)
        self._shortest = float("inf")

    def add(self, index: int, group: Hashable, length: float) -> None:
        is_known = group in self._lots or len(self._lots) < _MOST_GROUPS
        lots = self._lots.setdefault(group if is_known else None, [])
        (heapq.heappush if len(lots) < self._size else heapq.heappushpop)(lots, (self._chance.random(), index))
        self._shortest = min(self._shortest, length)
        if length > self._longest[0]:
            self._longest = (length, index)

    def has_longest(self) -> bool:
        """Whether the samples differ in length."""
        return self._longest[0] > self._shortest

    def chosen(self) -> list[int]:
        turns = [
            (turn, -lot, index)
            for lots in self._lots.values()
            for turn, (lot, index) in enumerate(sorted(lots, reverse=True))
        ]
        order = [self._longest[1]] * self.has_longest() + [index for _, _, index in sorted(turns)]
        return sorted([*dict.fromkeys(order)][: self._size])
