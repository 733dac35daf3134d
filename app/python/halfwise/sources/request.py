"""The options of the command line and the window that say which model to load."""

from dataclasses import dataclass, fields
from pathlib import Path

from halfwise.reading.messages import DataOptions


@dataclass(frozen=True)
class Request(DataOptions):
    """A source, with the data, the weights and the other options that the user gives for it.

    Each field is named after its key in `kSourceOptions`, in app/sources/CaptureRequest.h.
    """

    source: str
    inputs: Path | None = None
    weights: Path | None = None
    trust_remote_code: bool = False
    weights_set: str = ""
    component: str = ""
    revision: str = ""
    adapter: str = ""

    def data_options(self) -> DataOptions:
        return DataOptions(**{field.name: getattr(self, field.name) for field in fields(DataOptions)})

    def has_own_weights(self) -> bool:
        """Whether the weights are the source's, or a file in its folder, and so keep their dtypes."""
        return self.weights is None or self.weights.parent.resolve() == Path(self.source).resolve()
