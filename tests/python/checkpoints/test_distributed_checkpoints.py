"""Folders of torch.distributed.checkpoint, as real ranks write them, and with chunks of any layout."""

import io
import itertools
import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from torch import nn
from torch.distributed.checkpoint import filesystem, metadata

import halfwise
from driving import PROGRAMS, answer, assert_bit_equal, complaint, convert, eager, listed, run

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

# Four ranks are forked from one process, which has done the imports for them.
RANKS = """
import os, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
import torch._dynamo

children = []
for rank in (1, 2, 3, 0):
    if rank == 0 or not (child := os.fork()):
        break
    children.append(child)
dist.init_process_group("gloo", store=dist.FileStore("store", 4), rank=rank, world_size=4)
torch.manual_seed(0)
model = fully_shard(nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 2)), mesh=init_device_mesh("cpu", (4,)))
optimizer = torch.optim.AdamW(model.parameters())
model(torch.randn(3, 5)).sum().backward()
optimizer.step()
grid = init_device_mesh("cpu", (2, 2))
tables = {"tiles": [Shard(0), Shard(2)], "columns": [Replicate(), Shard(1)]}
tables = {name: distribute_tensor(torch.randn(3, 5, 7), grid, places) for name, places in tables.items()}
weights, moments = get_state_dict(model, optimizer)
state = {"model": weights | tables, "optimizer": moments, "epoch": 3}
dcp.save(state, checkpoint_id="step")
dcp.save(state, checkpoint_id="by rank", use_collectives=False)
whole = {f"model.{name}": x.full_tensor() for name, x in state["model"].items()}
for name, parts in moments["state"].items():
    whole |= {f"optimizer.state.{name}.{k}": x if k == "step" else x.full_tensor() for k, x in parts.items()}
if rank == 0:
    torch.save(whole, "whole.pt")
dist.barrier()
os._exit(any(os.waitpid(child, 0)[1] for child in children) if rank == 0 else 0)
"""


def converted(path):
    convert(path, {}, "out.safetensors")
    return load_file("out.safetensors")


def save_chunks(tensor, boxes, folder="step"):
    """Writes the tensor "w" with a chunk for each box of slices, in two files. Every other chunk is column-major."""
    Path(folder).mkdir()
    chunks, places, files = [], {}, [io.BytesIO(), io.BytesIO()]
    for number, box in enumerate(boxes):
        part, file, axes = tensor[box].clone(), files[number % 2], [*reversed(range(tensor.dim()))]
        offsets, start = torch.Size(axis.start for axis in box), file.tell()
        torch.save(part.permute(axes).contiguous().permute(axes) if number % 2 else part, file)
        chunks.append(metadata.ChunkStorageMetadata(offsets, part.shape))
        place = filesystem._StorageInfo(f"__{number % 2}_0.distcp", start, file.tell() - start)
        places[metadata.MetadataIndex("w", offsets)] = place
    for rank, file in enumerate(files):
        Path(folder, f"__{rank}_0.distcp").write_bytes(file.getvalue())
    entry = metadata.TensorStorageMetadata(metadata.TensorProperties(tensor.dtype), tensor.shape, chunks)
    Path(folder, ".metadata").write_bytes(pickle.dumps(metadata.Metadata({"w": entry}, storage_data=places)))


def random_boxes(box, chance, depth):
    """Cuts the box in two along any axis, and then each half by itself, so that the cuts form no grid."""
    long_axes = [axis for axis, span in enumerate(box) if span.stop - span.start > 1]
    if not depth or not long_axes:
        return [box]
    axis = chance.choice(long_axes)
    cut = chance.randrange(box[axis].start + 1, box[axis].stop)
    halves = [(*box[:axis], x, *box[axis + 1 :]) for x in (slice(box[axis].start, cut), slice(cut, box[axis].stop))]
    return [part for half in halves for part in random_boxes(half, chance, depth - 1)]


def test_what_four_ranks_saved():
    subprocess.run(
        [sys.executable, "-c", RANKS], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=300
    )
    whole = torch.load("whole.pt")
    for path in ("step", "step/.metadata", "step/__2_0.distcp", "by rank"):
        assert_bit_equal(converted(path), whole)
    report = answer("inspect", "step")
    assert report["format"] == "torch-distributed"
    assert [(x["path"], x["kind"]) for x in report["sets"]] == [("model", "model"), ("optimizer", "optimizer")]
    assert {"epoch", "optimizer.param_groups.0.lr"} <= set(report["other_content"])

    os.remove("by rank/__1.metadata")
    assert "incomplete" in complaint("inspect", "by rank")


@pytest.mark.parametrize("seed", range(12))
def test_chunks_of_any_layout_give_the_whole_tensor(seed):
    chance = random.Random(seed)
    large = [(1500, 1100), (2, 3, 700_000), (2, 1_300_000)]  # of several pieces, which end within rows too
    shape = large[seed] if seed < len(large) else [chance.randint(1, 7) for _ in range(chance.randint(1, 4))]
    dtype = torch.float32 if seed < len(large) else chance.choice([torch.bfloat16, torch.int8, torch.float64])
    tensor = (torch.randn(shape) * 30).to(dtype)
    boxes = random_boxes(tuple(slice(0, length) for length in shape), chance, 4)
    chance.shuffle(boxes)
    save_chunks(tensor, boxes)
    assert_bit_equal(converted("step"), {"w": tensor})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([(0, 3), (2, 6)], "overlap"), ([(0, 2), (3, 6)], "10 of its 12"), ([(0, 3), (2, 5)], "overlap")],
)
def test_chunks_must_hold_each_value_once(rows, cause):
    save_chunks(torch.ones(6, 2), [(slice(*span), slice(0, 2)) for span in rows])
    assert cause in complaint("inspect", "step")


def test_every_dtype_and_shape_of_one_process():
    dtypes = [torch.float16, torch.int64, torch.bool, torch.uint16, torch.complex64, torch.float8_e4m3fn]
    state = {str(dtype)[6:]: torch.arange(6).to(dtype) for dtype in dtypes}
    state |= {"scalar": torch.tensor(2.5), "empty": torch.ones(0, 3), "view": torch.randn(4, 6)[1:, ::2].t()}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("step", single_file_per_rank=False), no_dist=True)
    torch.save({"t": torch.ones(1)}, "step/scheduler.pt")
    got = converted("step")
    assert {k: (x.dtype, x.shape, x.tolist()) for k, x in got.items()} == {
        k: (x.dtype, x.shape, x.tolist()) for k, x in state.items()
    }
    assert listed("step", "--stats")["view"]["stats"]["max"] == state["view"].max().item()
    convert("step", {"*": "bf16"}, "folder")
    assert_bit_equal(load_file("folder/model.safetensors")["view"], state["view"].bfloat16())


def test_parts_that_are_missing_cut_off_or_changed():
    save_chunks(torch.ones(64, 2), [(slice(0, 32), slice(0, 2)), (slice(32, 64), slice(0, 2))], "good")

    def refusal(name, edit, *command):
        shutil.rmtree("step", ignore_errors=True)
        part = shutil.copytree("good", Path("step")) / name
        part.unlink() if edit is None else part.write_bytes(edit(part.read_bytes()))
        return complaint(*command or ["inspect", "step"])

    assert "__1_0.distcp is missing" in refusal("__1_0.distcp", None)
    assert "__1_0.distcp is incomplete" in refusal("__1_0.distcp", lambda content: content[:-1])
    assert "incomplete" in refusal(".metadata", lambda content: content[:300])
    assert "step holds parts" in refusal(".metadata", None, "inspect", "step/__0_0.distcp")
    assert "outside" in refusal(".metadata", lambda content: content.replace(b"__1_0.distcp", b"../ab.distcp"))
    one, two = (torch.tensor([value]).numpy().tobytes() for value in (1.0, 2.0))
    exporting = ["convert", "step", "-o", "out.pt"]
    assert "checksum" in refusal("__1_0.distcp", lambda content: content.replace(one, two, 1), *exporting)
    assert not Path("out.pt").exists()

    shutil.copy("good/__0_0.distcp", "good/__7_0.distcp")
    assert "another save" in complaint("inspect", "good/__7_0.distcp")
    Path("renamed.pt").write_bytes(Path("good/__0_0.distcp").read_bytes() * 2)
    assert "several archives" in complaint("inspect", "renamed.pt")


def test_it_gives_a_model_its_weights():
    model, trained, x = nn.Linear(3, 2), nn.Linear(3, 2), torch.randn(4, 3)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    dcp.save({"app": {"model": trained.state_dict(), "step": 9}}, checkpoint_id="step", no_dist=True)
    assert_bit_equal(run({}, "--exact", "--weights", "step")[1], eager(trained, x))


def test_memory_does_not_grow_with_a_sharded_tensor():
    halves = [slice(0, 3000), slice(3000, 6000)]
    save_chunks(torch.ones(6000, 6000), itertools.product(halves, halves))
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    words = [sys.executable, "-S", "-c", peak, PROGRAMS / "halfwise", "convert", "step", "--set=*=bf16", "-o", "out.pt"]
    assert int(subprocess.check_output(words)) < 90_000  # kB, where the tensor has 144,000
