"""The names that the Python package offers, and what importing it costs."""

import pkgutil
import subprocess
import sys

import halfwise


def test_no_module_shadows_a_public_name():
    """Importing `halfwise.NAME` sets that attribute of the package."""
    assert {module.name for module in pkgutil.iter_modules(halfwise.__path__)} & {*halfwise.__all__} == set()
    assert [getattr(halfwise, name).__name__ for name in halfwise.__all__] == halfwise.__all__


def test_the_entry_and_the_errors_do_not_import_pytorch():
    code = "import sys, halfwise.start, halfwise.io.hub_files; halfwise.HalfwiseError; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
