"""Gives weights their checkpoint's dtypes back after a library's loader has cast them, since plans start from those."""

from collections import Counter
from dataclasses import replace

import torch

from halfwise.base.dtypes import dtype_name
from halfwise.io.links import MappedFiles
from halfwise.io.tensor_files import Tensors
from halfwise.live.workloads import Workload
from halfwise.runtime import is_convertible


def dtypes_by_size(tensors: Tensors) -> list[torch.dtype]:
    """Lists the floating dtypes of the tensors, starting with the one that holds the most values."""
    counts: Counter[torch.dtype] = Counter()
    for tensor in filter(is_convertible, tensors.values()):
        counts[tensor.dtype] += tensor.numel()
    return [dtype for dtype, _ in counts.most_common()]


def with_stored_dtypes(workload: Workload, checkpoint: Tensors, narrows: bool = True) -> Workload:
    """Undoes the loader's casts in the workload's model. Without `narrows`, it undoes only those that rounded."""
    assert workload.origin
    state, files = workload.subject.model.state_dict(keep_vars=True), MappedFiles()
    has_changed = False
    for key, name in workload.origin.names.items():
        live, stored = state[name], checkpoint[key]
        was_cast = is_convertible(live) and is_convertible(stored) and live.dtype != stored.dtype
        if was_cast and (narrows or torch.promote_types(live.dtype, stored.dtype) != live.dtype):
            live.data, has_changed = stored, True
            if link := files.link_for(stored, stored):
                workload.origin.links[key] = link
    dtypes = dtypes_by_size(state)
    if not has_changed:
        return workload
    note = (
        f"The checkpoint mixes {' and '.join(map(dtype_name, dtypes))}. A tensor that no rule reaches keeps its dtype, "
        "as in an export, where the model's own library would cast it on loading."
    )
    notes = workload.notes + [note] * (len(dtypes) > 1)
    return replace(workload, subject=replace(workload.subject, needs_repairs=True), notes=notes)
