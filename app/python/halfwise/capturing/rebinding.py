"""Copies a .pt2 file with other weights or other inputs, for a graph whose source is not at hand."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

from halfwise._torch_compat import dtype_from_schema
from halfwise.base.dtypes import dtype_name, dtype_named
from halfwise.capturing.capture_writer import ExtraFiles
from halfwise.data.batches import Batch
from halfwise.data.input_files import NO_TARGET, read_inputs, refuse_unknown, split_batches, to_input_dtype
from halfwise.data.loaders import TARGET_NAMES
from halfwise.data.samples import is_sample_note
from halfwise.errors import HalfwiseError
from halfwise.io.atomic_files import atomic_file
from halfwise.io.capture_reader import BATCHES, MANIFEST, CaptureReader, tensor_in
from halfwise.io.links import LINKS, Link, MappedFiles, describe_links
from halfwise.io.program_saving import open_aligned
from halfwise.io.tensor_files import Tensors, check_archive
from halfwise.io.weights import WantedTensor, is_batch_counter, match_weights

Batches = list[dict[str, Any]]


def _new_weights(reader: CaptureReader, path: Path, chosen: str, notes: list[str]) -> Tensors:
    """Returns the checkpoint's values for the archive's tensors, under every name of each."""
    manifest = reader.manifest or {}
    names: dict[str, list[str]] = {}
    for tensor in reader.tensors():
        if tensor["persistent"]:
            names.setdefault(tensor["tied_to"] or tensor["name"], []).append(tensor["name"])
    keys = {name: key for key, name in manifest.get("origin", {}).get("names", {}).items()}
    wanted = []
    for first, own in names.items():
        meta = reader.payloads[first][1]
        wanted.append(
            WantedTensor(
                own + [keys[name] for name in own if name in keys],
                [size["as_int"] for size in meta["sizes"]],
                dtype_from_schema(meta["dtype"]),
                is_batch_counter(first) or first in manifest.get("missing", ()),
            )
        )
    return {
        name: values for first, values in match_weights(path, chosen, wanted, notes).items() for name in names[first]
    }


def _stored_batches(reader: CaptureReader, files: ExtraFiles) -> Batches:
    if reader.manifest:
        return list(reader.manifest["batches"])
    arguments = [spec["user_input"]["arg"] for spec in reader.input_specs() if "user_input" in spec]
    names = [argument["as_tensor"]["name"] for argument in arguments if "as_tensor" in argument]
    tensors = Batch(*reader.sample()).tensors()
    return [{"form": 0, "inputs": [{"name": n, **files.add_tensor(x)} for n, x in zip(names, tensors, strict=True)]}]


def _layout(inputs: list[dict[str, Any]]) -> list[Any]:
    return [(entry["name"], [*entry["shape"]], entry["dtype"]) for entry in inputs]


def _is_target(entry: dict[str, Any]) -> bool:
    """Whether a batch's input is a loss function's target, or the labels of a model that computes its own loss."""
    return entry["name"] in (None, "labels")


def _fitted(part: Tensors, model: list[dict[str, Any]], files: ExtraFiles) -> list[dict[str, Any]] | None:
    """Returns the arrays described as the inputs of the stored batch `model`, or None if they do not fit it."""
    arguments = [entry["name"] for entry in model if not _is_target(entry)]
    target = next((name for name in TARGET_NAMES if name in part and name not in arguments), None)
    inputs = []
    for entry in model:
        if _is_target(entry) and target is None:
            inputs.append(entry)  # the loss is computed on the stored target, and not reported
            continue
        array = part.get(target if target and _is_target(entry) else entry["name"])
        if array is None or [*array.shape] != [*entry["shape"]]:
            return None
        array = to_input_dtype(array, dtype_named(entry["dtype"]))
        if dtype_name(array.dtype) != entry["dtype"]:
            return None
        laid_out = array.new_empty_strided(entry["shape"], entry["strides"]).copy_(array)
        inputs.append({"name": entry["name"], **files.add_tensor(laid_out)})
    return inputs


def _new_batches(path: Path, stored: Batches, files: ExtraFiles, notes: list[str]) -> Batches:
    arrays = read_inputs(path)
    first = stored[0]["inputs"]
    names = [entry["name"] for entry in first if not _is_target(entry)]
    takes_target = len(names) < len(first)
    refuse_unknown(path, arrays, names + [*TARGET_NAMES] * takes_target)
    if lacking := [name for name in names if name not in arrays]:
        raise HalfwiseError(f"{path} holds no array for the model's input {lacking[0]!r}. Add one of that name.")
    has_loss = not takes_target or any(name not in names for name in arrays)

    size = next((entry["shape"][0] for entry in first if entry["shape"]), 1)
    batches: Batches = []
    for part in split_batches(arrays, size):
        inputs = next(filter(None, (_fitted(part, batch["inputs"], files) for batch in stored)), None)
        if inputs is not None:
            batches.append({"inputs": inputs, "has_loss": has_loss})
        elif batches:
            notes.append(f"The last {len(part[names[0]])} of the samples fill no batch of {size}, and are left out.")
        else:
            given = ", ".join(f"{name} {dtype_name(x.dtype)}{[*x.shape]}" for name, x in part.items())
            traced = ", ".join(f"{name or 'target'} {dtype}{shape}" for name, shape, dtype in _layout(first))
            raise HalfwiseError(
                f"A batch of {path} is {given}, and the graph was traced for {traced}. "
                "Run the model's source with these inputs, which captures it anew."
            )
    notes[:] = [note for note in notes if not is_sample_note(note)]
    notes += [f"The inputs are those of {path.name}."] + [NO_TARGET] * (not has_loss)
    return batches


def _new_links(reader: CaptureReader, replaced: dict[str, list[str]], values: Tensors) -> dict[str, Link]:
    """Returns the links of the copy. A replaced weight stays linked if the new checkpoint has its dtype and layout."""
    files, links = MappedFiles(), {}
    for entry, link in reader.links.items():
        if entry in replaced:
            name = replaced[entry][0]
            if other := files.link_for(reader.weight(name), values[name]):
                links[entry] = other
        elif not values or entry.startswith("data/"):
            links[entry] = link
    return links


def rebind(source: Path, output: Path, weights: Path | None, chosen: str, inputs: Path | None) -> None:
    """Copies `source` to `output` with the given weights and inputs. `chosen` names a set in the checkpoint."""
    check_archive(source)
    with CaptureReader(source) as reader:
        files = ExtraFiles("halfwise/inputs")
        earlier = reader.json(BATCHES) if BATCHES in reader.entries else reader.manifest or {}
        notes = list(earlier.get("notes", []))
        values = _new_weights(reader, weights, chosen, notes) if weights else {}
        stored = _stored_batches(reader, files)
        batches = _new_batches(inputs, stored, files, notes) if inputs else stored
        # Other values may take other branches, so the engine chooses among the forms of a batch's shape.
        for batch in batches:
            batch["forms"] = sorted({x["form"] for x in stored if _layout(x["inputs"]) == _layout(batch["inputs"])})
        files.add_json(
            BATCHES, {"batches": batches, "notes": notes, "samples": None if inputs else earlier.get("samples")}
        )

        replaced: dict[str, list[str]] = {}
        for name in values.keys() & reader.payloads.keys():
            replaced.setdefault(reader.payloads[name][0], []).append(name)
        if reader.manifest and weights:
            reader.manifest.get("origin", {}).pop("extras", None)  # they belong to the earlier weights
        links = _new_links(reader, replaced, values)
        if reader.links:
            files.add_json(LINKS, describe_links(links))
        entries = [x for x in dict.fromkeys([*reader.entries, *replaced]) if x not in files.entries and x not in links]
        with atomic_file(output) as file, zipfile.ZipFile(file, "w") as archive:
            for entry in entries:
                with open_aligned(archive, reader.root + entry) as copy:
                    if entry == MANIFEST:
                        copy.write(json.dumps(reader.manifest).encode())
                    elif entry in replaced:
                        storage = bytearray(reader.links[entry].size) if entry in reader.links else reader.read(entry)
                        for name in replaced[entry]:
                            tensor_in(storage, reader.payloads[name][1]).copy_(values[name])
                        copy.write(storage)
                    else:
                        with reader.zip.open(reader.root + entry) as original:
                            shutil.copyfileobj(original, copy)
            files.write(archive, reader.root)
