"""Remembers the latest error of PyTorch's, since one about dtypes may turn out to end the program."""

import re
import traceback
from typing import Any

from halfwise._torch_hooks import BACKWARD_CODE, is_in_backward
from halfwise.base.user_code import code_at, is_model_code
from halfwise.errors import causes
from halfwise.watching.library import Probe

# `findingFor` in core/watch/FaultMessages.cpp decides. These words only spare other errors a snapshot.
_ABOUT_DTYPES = re.compile("dtype|scalar type|half|float16|fp16|double|autocast|input type", re.IGNORECASE)
_FORWARD, _BACKWARD, _OPTIMIZER = range(3)


class Refusals:
    """Keeps no exception, which would keep the tensors of its frames alive."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._identity: tuple[int, str] | None = None
        self._latest: dict[str, Any] | None = None

    def note(self, error: BaseException, module: int, step: int, is_updating: bool) -> None:
        """Each call that an error leaves notes it, and the first is the innermost."""
        if not isinstance(error, (RuntimeError, TypeError, ValueError)):
            return
        message = (str(error).strip().splitlines() or [""])[0][:400]
        if self._identity != (id(error), message):
            self._identity = id(error), message
            self._latest = {"message": message, "step": step, "source": "", "code": ""}
            self._latest |= self._probe.json_of("TakeFailure") | ({"module": module} if module >= 0 else {})
            self._latest["phase"] = _BACKWARD if is_in_backward() else _OPTIMIZER if is_updating else _FORWARD
        if self._latest and not self._latest["source"]:
            frames = [*traceback.walk_tb(error.__traceback__)]
            if any(frame.f_code is BACKWARD_CODE for frame, _ in frames):
                self._latest["phase"] = _BACKWARD
            own = [f"{x.f_code.co_filename}:{line}" for x, line in frames if is_model_code(x.f_code.co_filename)]
            self._latest |= {"source": own[-1], "code": code_at(own[-1])} if own else {}

    def forget(self) -> None:
        self._identity = self._latest = None

    def at_exit(self, fatal: BaseException | None, step: int, is_updating: bool) -> dict[str, Any] | None:
        """Returns the fields of the error that may have ended the program, if it seems to be about dtypes."""
        if fatal:  # the child of a fork prints its error and keeps none
            noted = [error for error in causes(fatal) if self._identity and id(error) == self._identity[0]]
            if not noted:
                self.forget()
            self.note(noted[0] if noted else fatal, -1, step, is_updating)
        return self._latest if self._latest and _ABOUT_DTYPES.search(self._latest["message"]) else None
