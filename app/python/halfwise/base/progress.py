"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the fraction done, or a negative number if that is unknown, and the name of the current stage."""
