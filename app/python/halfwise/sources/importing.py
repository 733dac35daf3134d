"""Imports a user's file by its path, so that it finds its siblings as it does when it is run in its project."""

import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from halfwise.errors import HalfwiseError


def _package_depth(path: Path) -> int:
    """Returns how many folders above the file must be packages for its relative imports to work."""
    dots = [len(found) for found in re.findall(rb"^\s*from\s+(\.+)", path.read_bytes(), re.MULTILINE)]
    depth = 0
    while depth < len(path.parents) - 1 and (path.parents[depth] / "__init__.py").is_file():
        depth += 1
    return min(max(depth, *dots), len(path.parents) - 1) if dots else 0


def import_file(file: str | os.PathLike[str]) -> ModuleType:
    """Runs the file as a module, so a block under `if __name__ == "__main__"` stays out."""
    path = Path(file).resolve()
    if not path.is_file():
        raise HalfwiseError(f"{file} does not exist. Check the path.")
    sys.dont_write_bytecode = True  # cached bytecode would hide an edit that is made within a second
    depth = _package_depth(path)
    sys.path.insert(0, str(path.parents[depth]))
    # A file in models/ often imports from the top of its project, and one in a package from its own folder.
    sys.path += [str(folder) for folder in path.parents[: depth + 3]]
    if depth:
        return importlib.import_module(".".join(path.with_suffix("").parts[-depth - 1 :]).removesuffix(".__init__"))

    known = sys.modules.get(path.stem)
    if known and getattr(known, "__file__", None) == str(path):
        return known
    name = f"{path.stem}_{len(sys.modules)}" if known else path.stem
    specification = importlib.util.spec_from_file_location(name, path)
    if specification is None or specification.loader is None:
        raise HalfwiseError(f"{file} is no Python file. Name one that ends in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
