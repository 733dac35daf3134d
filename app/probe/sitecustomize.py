"""Starts the probe in each Python process of a program that `halfwise watch` runs, once it has imported PyTorch.

Python imports this file at its start, because its folder is first on PYTHONPATH. Any version of Python 3 may do so.
"""

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_probe() -> None:
    """Loads Halfwise's package by its path, which leaves the program's own search path as it is."""
    try:
        if "halfwise" not in sys.modules:
            package = os.path.normpath(os.path.join(_FOLDER, "../../python/halfwise/__init__.py"))
            spec = importlib.util.spec_from_file_location("halfwise", package)
            assert spec and spec.loader
            sys.modules["halfwise"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["halfwise"])
        importlib.import_module("halfwise.watching.program").watch_process()
    except Exception as error:
        sys.stderr.write("halfwise: " + sys.executable + " runs on unwatched, after " + repr(error) + "\n")


class _TorchFinder:
    """Finds PyTorch through the other finders, and has its loader start the probe when the import has ended."""

    is_searching = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != "torch" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            loader, execute = spec.loader, spec.loader.exec_module

            def execute_then_start(module: "ModuleType") -> None:
                del vars(loader)["exec_module"]
                execute(module)
                sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
                _start_probe()

            vars(loader)["exec_module"] = execute_then_start
        return spec


def _import_hidden_namesake() -> None:
    """Imports the environment's own sitecustomize, if it has one."""
    own = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = own


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
if os.path.isdir(os.environ.get("HALFWISE_WATCH", "")):
    sys.meta_path.insert(0, _TorchFinder())
_import_hidden_namesake()
