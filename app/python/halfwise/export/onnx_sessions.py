"""Runs an exported .onnx file in ONNX Runtime, on the CPU."""

import ctypes
import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from halfwise.export.onnx_guards import GUARD_NODE
from halfwise.io.cache import cache_folder

SIGNATURE_KEY = "halfwise_signature"
"""The metadata that has each input's place among the tensors of a batch, and each output's name in a run."""


class Unsupported(Exception):
    """ONNX Runtime has no CPU kernel for a node. The message is a clause."""


def _save_in_fp32(path: Path, copy: Path) -> set[str]:
    """Saves a copy of the graph with fp32 for bf16 and fp64, and returns the names of those that it had."""
    import numpy
    import onnx_ir as ir

    model, found = ir.load(path), set()
    kinds = {ir.DataType.BFLOAT16: "bf16", ir.DataType.DOUBLE: "fp64"}

    def converted(tensor: Any) -> Any:
        return ir.tensor(tensor.numpy().astype(numpy.float32), name=tensor.name) if tensor.dtype in kinds else tensor

    nodes = [*model.graph.all_nodes()]
    for value in [
        *model.graph.inputs,
        *model.graph.initializers.values(),
        *(x for node in nodes for x in node.outputs),
    ]:
        if value.dtype in kinds:
            found.add(kinds[value.dtype])
            value.type = ir.TensorType(ir.DataType.FLOAT)
        if value.const_value is not None:
            value.const_value = converted(value.const_value)
    for node in nodes:
        for name, attribute in [*node.attributes.items()]:
            if attribute.type == ir.AttributeType.TENSOR:
                node.attributes[name] = ir.AttrTensor(name, converted(attribute.value))
            elif name in ("to", "dtype") and attribute.value in kinds:
                node.attributes[name] = ir.AttrInt64(name, ir.DataType.FLOAT)
    ir.save(model, copy, external_data=copy.name + ".data")
    return found


def _as_array(tensor: torch.Tensor, kind: str) -> Any:
    """Returns a tensor as the input of ONNX Runtime's type `kind`."""
    import onnxruntime

    tensor = (tensor.float() if kind == "tensor(float)" else tensor).contiguous()
    if tensor.dtype == torch.bfloat16:  # which NumPy lacks
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.view(torch.int16).numpy(), 16)
    return onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy())


def _as_tensor(value: Any) -> torch.Tensor:
    if value.data_type() != "tensor(bfloat16)":
        return torch.from_numpy(value.numpy().copy())
    content = bytearray(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()))
    return torch.frombuffer(content, dtype=torch.bfloat16).view(value.shape())


class Session:
    """An ONNX Runtime session that takes and returns tensors. It runs the dtypes in `replaced` as fp32."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4

        def start(file: Path) -> Any:
            return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])

        self.replaced: set[str] = set()
        try:
            self._session = start(path)
        except NoKernel:
            with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
                copy = Path(folder, "copy.onnx")
                self.replaced = _save_in_fp32(path, copy)
                try:
                    self._session = start(copy)
                except NoKernel as error:
                    raise Unsupported(f"ONNX Runtime cannot run it on a CPU: {error}") from error
        signature = json.loads(self._session.get_modelmeta().custom_metadata_map[SIGNATURE_KEY])
        self._places, self._names = signature["inputs"], signature["outputs"]

    def run(self, tensors: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Runs the graph on the tensors of a batch, and returns its outputs by their names in a run."""
        inputs = zip(self._session.get_inputs(), self._places, strict=True)
        values = self._session.run_with_ort_values(None, {x.name: _as_array(tensors[i], x.type) for x, i in inputs})
        return dict(zip(self._names, map(_as_tensor, values), strict=True))

    def run_if_taken(self, tensors: list[torch.Tensor]) -> dict[str, torch.Tensor] | None:
        """Does as `run`, but returns None for a batch whose sizes or branches the graph refuses on purpose."""
        for wanted, place in zip(self._session.get_inputs(), self._places, strict=True):
            shape = tensors[place].shape if place < len(tensors) else None
            if shape is None or len(shape) != len(wanted.shape):
                return None
            if any(isinstance(fixed, int) and fixed != size for fixed, size in zip(wanted.shape, shape, strict=True)):
                return None
        try:
            return self.run(tensors)
        except Exception as error:
            if GUARD_NODE not in str(error):
                raise
            return None
