"""Deals with a model that computes in other threads, where PyTorch's modes and so the recorder see nothing."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import Any
from unittest import mock

import torch

from halfwise._torch_compat import without_dispatch_modes, without_function_modes
from halfwise.base.user_code import model_line
from halfwise.recording.graph import Graph
from halfwise.recording.planned_weights import PlannedWeights


class OtherThreads:
    """Runs the tasks of a thread pool in the recording thread. The work of any other thread is one opaque step."""

    def __init__(self, graph: Graph, weights: PlannedWeights, outermost: FrameType | None) -> None:
        self._graph = graph
        self._weights = weights
        self._outermost = outermost
        self._own = threading.get_ident()
        self._line: str | None = None
        self._lock = threading.Lock()

    def is_other(self) -> bool:
        """Whether another thread than the recording one is calling. If so, that is noted."""
        if is_other := threading.get_ident() != self._own:
            self._note()
        return is_other

    @contextmanager
    def followed(self) -> Iterator[None]:
        plain_submit, plain_start = ThreadPoolExecutor.submit, threading.Thread.start

        def submit(pool: ThreadPoolExecutor, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
            if threading.get_ident() != self._own:
                return plain_submit(pool, task, *args, **kwargs)
            future: Future[Any] = Future()
            try:
                future.set_result(task(*args, **kwargs))
            except Exception as error:
                future.set_exception(error)
            return future

        def start(thread: threading.Thread) -> None:
            if threading.get_ident() == self._own and not thread.daemon:  # a daemon serves progress bars and loggers
                self._note()
            plain_start(thread)

        with (
            mock.patch.object(ThreadPoolExecutor, "submit", submit),
            mock.patch.object(threading.Thread, "start", start),
        ):
            yield

    def add_step(self, inputs: list[torch.Tensor]) -> None:
        """Call this after the pass. What the other threads made is in the trace as constants, which this guards."""
        if self._line is None:
            return
        graph, line = self._graph, self._line
        graph.need_values()
        graph.tags = lambda: {"source": line, "call": 0}
        graph.note_unportable("it computes in another thread")
        for weight in self._weights.parameters():
            graph.guard_dtype(weight)
        graph.add_opaque_result("thread", inputs, torch.zeros(()))

    def _note(self) -> None:
        with self._lock, without_function_modes(), without_dispatch_modes():
            if self._line is None:
                self._line = model_line(sys._getframe(), self._outermost)  # noqa: SLF001
                self._weights.load_all()
