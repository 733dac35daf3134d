"""Takes the user's samples and the paths of this machine out of a program that is about to be exported."""

import torch
from torch import fx

from halfwise.capturing.capture_writer import ExtraFiles
from halfwise.data.batches import Batch
from halfwise.io.capture_reader import BATCHES

_PLACEHOLDERS = "The inputs are placeholders, since an exported program holds no samples. Give real ones with --inputs."


def scrub_program(program: torch.export.ExportedProgram) -> None:
    """Removes the stack traces, and replaces the example inputs, without which PyTorch would check no sizes."""
    generator = torch.Generator().manual_seed(0)

    def placeholder(sample: torch.Tensor) -> torch.Tensor:
        if sample.is_floating_point() or sample.is_complex():
            return torch.empty_like(sample).copy_(torch.rand(sample.shape, generator=generator))
        return torch.full_like(sample, bool(sample.any()))  # a mask needs ones, and a table may have no row 1

    batch = Batch(*program.example_inputs)
    batch = batch.with_tensors([*map(placeholder, batch.tensors())])
    program.example_inputs = (batch.args, batch.kwargs)
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)


def describe_placeholders(program: torch.export.ExportedProgram) -> ExtraFiles:
    """Returns the archive entries that make a run of the exported file say that its inputs are not real."""
    files = ExtraFiles("halfwise/placeholders")
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    names = [spec.arg.name for spec in specs if isinstance(spec.arg, torch.export.graph_signature.TensorArgument)]
    tensors = Batch(*program.example_inputs).tensors()
    inputs = [{"name": name, **files.add_tensor(tensor)} for name, tensor in zip(names, tensors, strict=True)]
    files.add_json(BATCHES, {"batches": [{"form": 0, "inputs": inputs}], "notes": [_PLACEHOLDERS]})
    return files
