"""Calls the probe's C++ libraries. core/probe/Probe.h says what each function does."""

import ctypes
import json
import os
import tempfile
from array import array
from ctypes import c_bool, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

from halfwise._torch_hooks import BACKWARD_CODE, addresses_of, local_values
from halfwise.base.user_code import LIBRARY_FILES, LIBRARY_PREFIXES, code_at
from halfwise.watching.building import MAIN_LIBRARY, aten_library
from halfwise.watching.link import Outbox

Owned = tuple[torch.Tensor, int]
"""A tensor, and the index of the module that owns it."""
Updated = tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None, torch.Tensor | None, int]
"""A weight, its gradient, the means of its gradients and of their squares, and the index of its module."""

_TENSORS, _OWNED = [c_char_p, c_size_t], [c_char_p, c_char_p, c_size_t]
# The result and the parameters of each function, after the probe itself.
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "Observe": (None, [c_bool]),
    "SetStep": (None, [c_size_t, c_bool]),
    "SetUpdating": (None, [c_bool]),
    "AddWeights": (None, [*_OWNED, c_bool]),
    "AddInputs": (c_uint64, [c_int, *_TENSORS]),
    "AddCompiledResults": (None, [c_int, *_TENSORS]),
    "AddOutputs": (None, [c_int, *_TENSORS, c_bool]),
    "AddLoss": (None, [*_TENSORS, c_void_p, c_bool]),
    "AddGradients": (None, [*_OWNED, c_size_t]),
    "RecheckGradients": (None, _TENSORS),
    "BeforeUpdate": (None, [c_bool]),
    "SampleWeights": (None, _TENSORS),
    "CountLostUpdates": (None, _OWNED),
    "CheckUpdate": (None, _OWNED * 2),
    "EndStep": (None, [c_double, c_bool]),
    "Settle": (None, []),
    "HasFiniteGradients": (c_bool, []),
    "HasDoubtfulOutput": (c_bool, []),
    "HasCollectives": (c_bool, []),
    "TakeMessage": (c_void_p, [ctypes.POINTER(c_size_t)]),
    "TakeAlarm": (c_char_p, []),
    "TakeFailure": (c_char_p, []),
}


def _typed(function: Any, result: Any, parameters: list[Any]) -> Any:
    function.restype, function.argtypes = result, parameters
    return function


class Tensors(list[torch.Tensor]):
    """An argument that is passed as addresses and a count."""


class Rows(list[Owned | Updated]):
    """An argument that is passed as addresses, the indices of modules, and a count."""


class Probe:
    """One probe, which lasts as long as the process. With `defers_on_cpu` it treats the CPU as it does a GPU."""

    def __init__(self, folder: Path, defers_on_cpu: bool = False) -> None:
        path = str(folder / MAIN_LIBRARY)
        library, quick = ctypes.CDLL(path), ctypes.PyDLL(path)  # the second keeps the interpreter's lock
        host = _typed(ctypes.CDLL(str(aten_library(folder))).halfwiseMakeHost, c_void_p, [c_bool])(defers_on_cpu)
        attach = _typed(library.halfwiseAttach, c_void_p, [c_void_p, c_char_p, c_void_p])
        generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or os.path.join(tempfile.gettempdir(), "torchinductor_")
        files = json.dumps(
            [[*LIBRARY_PREFIXES, generated, "<eval_with_key>"], LIBRARY_FILES], ensure_ascii=False
        ).encode(errors="replace")
        self._probe = attach(host, files, id(BACKWARD_CODE))
        self._functions = {
            name: _typed(library["halfwise" + name], result, [c_void_p, *parameters])
            for name, (result, parameters) in _SIGNATURES.items()
        }
        self.enter_module = _typed(quick.halfwiseEnterModule, None, [c_int])
        self.leave_module = _typed(quick.halfwiseLeaveModule, c_bool, [])

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls the function with this name."""
        alive, packed = [], []
        for argument in arguments:
            if not isinstance(argument, (Tensors, Rows)):
                packed.append(argument)
                continue
            tensors = argument if isinstance(argument, Tensors) else [x for row in argument for x in row[:-1]]
            alive.append([None if x is None else local_values(x) for x in tensors])
            packed.append(array("Q", addresses_of(alive[-1])).tobytes())
            if isinstance(argument, Rows):
                packed.append(array("i", [row[-1] for row in argument]).tobytes())
            packed.append(len(argument))
        return self._functions[name](self._probe, *packed)

    def send_messages(self, outbox: Outbox) -> None:
        """Sends what the probe has for the watching program, with the text of each fault's line."""
        size = c_size_t()
        while message := ctypes.string_at(self.call("TakeMessage", size), size.value):
            if message.startswith(b"{"):
                fault = json.loads(message)["fault"]
                outbox.send(type="fault", fault=fault | {"code": code_at(fault["inner_source"] or fault["source"])})
            else:
                outbox.send_bytes(message)

    def json_of(self, name: str) -> Any:
        return json.loads(self.call(name) or "null")
