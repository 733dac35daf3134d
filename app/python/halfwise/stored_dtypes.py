"""A library casts the weights that it loads to one dtype. A plan starts from the dtypes that the checkpoint has."""

from collections import Counter
from dataclasses import replace

import torch

from halfwise.dtypes import dtype_name, is_convertible
from halfwise.links import MappedFiles
from halfwise.recipes import Recipe
from halfwise.tensor_files import Tensors


def dtypes_by_size(tensors: Tensors) -> list[torch.dtype]:
    """The floating ones, first the one that most of the values have."""
    counts: Counter[torch.dtype] = Counter()
    for tensor in filter(is_convertible, tensors.values()):
        counts[tensor.dtype] += tensor.numel()
    return [dtype for dtype, _ in counts.most_common()]


def with_stored_dtypes(recipe: Recipe, checkpoint: Tensors, narrows: bool = True) -> Recipe:
    """Undoes the loader's casts in the recipe's model. Without `narrows`, only those that rounded a tensor."""
    assert recipe.origin
    state, files = recipe.subject.model.state_dict(keep_vars=True), MappedFiles()
    has_changed = False
    for key, name in recipe.origin.names.items():
        live, stored = state[name], checkpoint[key]
        was_cast = is_convertible(live) and is_convertible(stored) and live.dtype != stored.dtype
        if was_cast and (narrows or torch.promote_types(live.dtype, stored.dtype) != live.dtype):
            live.data, has_changed = stored, True
            if link := files.link_for(stored, stored):
                recipe.origin.links[key] = link
    dtypes = dtypes_by_size(state)
    if not has_changed:
        return recipe
    note = (
        f"The checkpoint mixes {' and '.join(map(dtype_name, dtypes))}. A tensor that no rule reaches keeps its dtype, "
        "as in an export, where the model's own library would cast it on loading."
    )
    notes = recipe.notes + [note] * (len(dtypes) > 1)
    return replace(recipe, subject=replace(recipe.subject, needs_repairs=True), notes=notes)
