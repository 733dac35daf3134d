"""The job "view_data": what the window shows of the data, or of other data before the model is captured with it."""

from typing import Any

from halfwise.base.progress import Progress
from halfwise.data.own_batches import OwnBatches
from halfwise.data.preprocessors import MediaPreprocessor, TextPreprocessor
from halfwise.data.samples import WATCHED_SAMPLES, SampleReader
from halfwise.errors import HalfwiseError
from halfwise.evaluation.previews import preview
from halfwise.evaluation.streams import Item, item_of
from halfwise.live.workloads import Workload
from halfwise.reading.messages import DataOptions, Sample

_MOST_SHOWN = 64


def _own_previews(workload: Workload) -> list[dict[str, Any]]:
    shown, indices = list[dict[str, Any]](), iter(workload.choice.used)
    for batch in (batch.without_target() for batch in workload.batches):
        rows = next((len(x) for x in batch.tensors() if x.dim()), 1)
        item = Item([index for _, index in zip(range(rows), indices, strict=False)], batch, None)
        shown += [preview(workload, item, row, True) for row in range(min(len(item.indices), _MOST_SHOWN - len(shown)))]
    return shown


def _preview(workload: Workload, sample: Sample, options: DataOptions) -> dict[str, Any]:
    if isinstance(data := workload.data, TextPreprocessor):
        row = data.tokenised(sample, data.limit(options))
        tensors = data.padded([row], len(row))
    else:
        assert isinstance(data, MediaPreprocessor)
        tensors = data.encoded([sample])
    return preview(workload, item_of(workload, tensors, [sample.index], [sample]), 0, True)


def view_data(workload: Workload, options: DataOptions, progress: Progress) -> dict[str, Any]:
    """Returns the fields of the `DataView` in core/report/quality/SamplePreview.h. Bad data is its "problem"."""
    if isinstance(workload.data, OwnBatches):
        return {"samples": _own_previews(workload), "of": workload.choice.of}
    view: dict[str, Any] = {"roles": workload.data.needs.roles}
    with SampleReader(options, workload.data.needs, options.samples or WATCHED_SAMPLES) as reader:
        try:
            survey = reader.survey(progress)
            samples = [_preview(workload, x, options) for _, x in zip(range(_MOST_SHOWN), reader, strict=False)]
            view |= {"samples": samples, "of": survey.count, "notes": survey.notes}
        except HalfwiseError as error:
            view["problem"] = str(error)
        return view | {"columns": reader.columns.names, "assigned": reader.columns.roles}
