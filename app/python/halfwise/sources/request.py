"""The options of the command line and the window that say which model to load."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """A source, with the data, the weights and the other options that the user gives for it.

    Each field is named after its key in `kSourceOptions`, in app/sources/CaptureRequest.h.
    """

    source: str
    data: Path | None = None
    inputs: Path | None = None
    weights: Path | None = None
    trust_remote_code: bool = False
    weights_set: str = ""
    component: str = ""
    revision: str = ""

    def has_own_weights(self) -> bool:
        """Whether the weights are the source's, or a file in its folder, and so keep their dtypes."""
        return self.weights is None or self.weights.parent.resolve() == Path(self.source).resolve()
