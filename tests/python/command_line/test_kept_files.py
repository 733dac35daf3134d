"""No output replaces what a command reads, what is write-protected, or what the user has edited."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import PROGRAMS, answer, command, complaint, convert, listed


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(*words):
    before = snapshot()
    message = complaint(*words)
    assert snapshot() == before
    return message


def write(name, text="{}"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def model_folder(name, value=1.0):
    write(f"{name}/config.json", '{"model_type": "gpt2", "dtype": "float32"}')
    write(f"{name}/tokenizer.json")
    shards = {key: f"model-0000{index}-of-00003.safetensors" for index, key in enumerate("abc", 1)}
    for key, shard in shards.items():
        save_file({key: torch.full((4,), value)}, f"{name}/{shard}")
    write(f"{name}/model.safetensors.index.json", json.dumps({"weight_map": shards}))


def capture(model):
    halfwise.capture(model, torch.ones(1, 2), "model.pt2", autocast=False, sizes=False)


SHARD = "model-00002-of-00003.safetensors"


@pytest.mark.parametrize(
    "words",
    [
        f"run in --save-outputs in/{SHARD}",
        f"run in/model.safetensors.index.json --csv in/../in/{SHARD}",
        "run in/config.json --report in/tokenizer.json",
        "train in --save-plan soft",
        "run in --save-outputs hard",
        "run in --save-outputs in/model.safetensors",
        f"search other/id --weights in --tolerance 0.1 -o in/{SHARD}",
        "run in --data data --csv data/deep/labels.csv",
        "compare in fp16 plan.json --report plan.json",
        "run in --plan project.json --save-plan project.json",
        "run code/source.py:build --report code/source.py",
        "convert in --plan plan.bin -o plan.bin",
        "run org/name --save-plan models--org--name/snapshots/a/config.json",
    ],
)
def test_an_output_is_none_of_the_inputs(words):
    model_folder("in")
    os.symlink(f"in/{SHARD}", "soft")
    os.link(f"in/{SHARD}", "hard")
    for name in (
        "data/deep/labels.csv",
        "code/source.py",
        "models--org--name/snapshots/a/config.json",
    ):
        write(name)
    write("plan.json", '{"halfwise_plan": 1, "rules": []}')
    shutil.copy("plan.json", "plan.bin")
    write("project.json", '{"halfwise_plan": 1, "halfwise_project": 1, "rules": []}')
    assert "would write over" in refused(*words.split())


READING_SOURCE = """
import h5py, torch
from safetensors.torch import load_file
from layers import make

def build():
    model = make()
    model.load_state_dict(load_file(f"{6 * 7}.safetensors"))
    with h5py.File("val" + ".h5") as file:
        return model, torch.tensor(file["x"][:]) + torch.load("start" + ".pt2", weights_only=True)

if __name__ == "__main__":
    print("plan.json")
"""


def test_what_a_source_opens_is_an_input_and_what_it_only_mentions_is_not():
    write("source.py", READING_SOURCE)
    write("layers.py", "import torch\n\ndef make():\n    return torch.nn.Linear(2, 2)\n")
    save_file(nn.Linear(2, 2).state_dict(), "42.safetensors")
    torch.save(torch.ones(2), "start.pt2")
    with h5py.File("val.h5", "w") as file:
        file["x"] = torch.ones(1, 2).numpy()
    for words in (
        "run --save-outputs 42.safetensors",
        "run --csv layers.py",
        "convert -o val.h5",
        "capture -o start.pt2",
    ):
        verb, option, name = words.split()
        before = Path(name).read_bytes()
        assert (
            "would write over" in complaint(verb, "source.py:build", option, name) and Path(name).read_bytes() == before
        )
    write("plan.json", '{"halfwise_plan": 1, "rules": []}')
    assert command("run", "source.py:build", "--save-plan", "plan.json").returncode == 0


def test_an_export_neither_replaces_nor_hides_the_shards_beside_its_source():
    model_folder("in")
    assert "is a shard" in refused("convert", "in/model-00001-of-00003.safetensors", "-o", f"in/{SHARD}")
    assert "in the place of the shards" in refused("convert", "in", "-o", "in/model.safetensors")


def test_weights_whose_name_a_source_computes():
    save_file(nn.Linear(2, 2).state_dict(), "7.safetensors")
    body = "dict(model=torch.nn.Linear(2, 2), inputs=torch.ones(1, 2), weights=f'{3 + 4}.safetensors')"
    write("source.py", f"import torch\n\ndef build():\n    return {body}\n")
    assert "would write over" in complaint("run", "source.py:build", "--csv", "7.safetensors")
    convert("source.py:build", {"*": "fp16"}, "7.safetensors")
    assert load_file("7.safetensors")["weight"].dtype == torch.float16


@pytest.mark.parametrize(
    "more, metadata, lost",
    [
        ({"head": torch.ones(1)}, {}, "head"),
        ({}, {"epoch": "3"}, "epoch"),
        ({"bias": torch.ones(2).double()}, {}, "bias"),
    ],
)
def test_weights_are_replaced_only_by_all_that_they_hold(more, metadata, lost):
    model = nn.Linear(2, 2)
    capture(model)
    save_file(model.state_dict() | more, "best.safetensors", metadata)
    before = Path("best.safetensors").read_bytes()
    assert lost in complaint("convert", "model.pt2", "--weights=best.safetensors", "-o", "best.safetensors")
    assert Path("best.safetensors").read_bytes() == before


def test_a_record_replaces_only_a_record_and_nothing_replaces_a_protected_file():
    capture(nn.Linear(2, 2))
    convert("model.pt2", {}, "weights.h5")
    assert "is no record" in refused("run", "model.pt2", "--record", "weights.h5")
    for _ in range(2):
        answer("run", "model.pt2", "--record", "run.h5", "--save-plan", "plan.json", status=0)
    answer("run", "model.pt2", "--plan", "plan.json", "--save-plan", "plan.json", status=0)
    write("kept.pt2")
    for name in ("run.h5", "kept.pt2"):
        os.chmod(name, 0o444)
    assert "write-protected" in refused("run", "model.pt2", "--record", "run.h5")
    assert "write-protected" in refused("convert", "model.pt2", "-o", "kept.pt2")
    assert "write-protected" in refused("capture", "org/name", "-o", "kept.pt2")


def test_edited_python_is_not_exported_over():
    save_file({"w": torch.ones(2)}, "in.safetensors")
    for dtype in ("fp16", "bf16"):
        convert("in.safetensors", {"*": dtype}, "plan.py")
    write("plan.py", Path("plan.py").read_text() + "# mine\n")
    assert "code of yours" in refused("convert", "in.safetensors", "-o", "plan.py")


def change_last_byte(name):
    status, content = os.stat(name), Path(name).read_bytes()
    Path(name).write_bytes(content[:-1] + b" ")
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["config.json", "README.md", "model-00001-of-00003.safetensors", SHARD])
def test_an_edited_file_of_an_earlier_export_stays(name):
    model_folder("in")
    write("in/README.md", "A card.")
    convert("in", {"*": "fp16"}, "out")
    change_last_byte(f"out/{name}")
    assert name in refused("convert", "in", "--set=*=bf16", "--max-shard-size=1GB", "-o", "out")


def test_added_files_stay_and_so_do_edits_that_pass_through_a_conversion_in_place():
    model_folder("in")
    convert("in", {"*": "fp16"}, "first")
    shutil.copytree("first", "out", copy_function=shutil.copy)
    write("out/notes.txt", "mine")
    write("out/README.md", "mine")
    convert("in", {"*": "bf16"}, "out")
    assert Path("out/notes.txt").read_text() == Path("out/README.md").read_text() == "mine"

    write("out/tokenizer.json", "[]")
    convert("out", {"*": "fp32"}, "out")
    assert "tokenizer.json" in refused("convert", "in", "-o", "out")
    os.chmod(f"first/{SHARD}", 0o400)
    assert "write-protected" in refused("convert", "in", "--max-shard-size=1GB", "-o", "first")


def test_an_export_with_no_list_of_its_files():
    model_folder("in")
    convert("in", {"*": "fp16"}, "out")
    first = "out/model-00001-of-00003.safetensors"
    metadata = {key: text for key, text in safe_open(first, "pt").metadata().items() if key != "halfwise_files"}
    save_file({"a": torch.ones(4).half()}, first, metadata)
    for name in ("config", "shard"):
        shutil.copytree("out", name)
    write("config/config.json", '{"model_type": "gpt2", "dtype": "float16", "mine": 1}')
    os.utime("shard/model.safetensors.index.json", (1e9, 1e9))
    for name in ("config", "shard"):
        assert "not as an earlier export wrote it" in refused("convert", "in", "-o", name)
    convert("in", {"*": "bf16"}, "out")
    assert "bfloat16" in Path("out/config.json").read_text()


KILLER = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int rename(const char* from, const char* to)
{
    static int count;
    if (count++ == atoi(getenv("RENAMES")))
        raise(SIGKILL);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


@pytest.mark.parametrize("options", [[], ["--max-shard-size=1GB"]], ids=["same shards", "one file"])
def test_a_kill_at_any_rename_leaves_the_old_model_or_none(options):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", "killer.so", "-"], input=KILLER, text=True, check=True)
    model_folder("old", 1.0)
    model_folder("new", 2.0)
    outcomes = []
    while not outcomes or outcomes[-1] != {2}:
        convert("old", {"*": "fp16"}, "out")  # also after the last kill
        assert len(os.listdir("out")) == 6 + sum(name.endswith(".part") for name in os.listdir("out"))
        killing = {"LD_PRELOAD": os.path.abspath("killer.so"), "RENAMES": str(len(outcomes))}
        words = ["convert", "new", "--set=*=bf16", "-o", "out", *options]
        subprocess.run([PROGRAMS / "halfwise", *words], env=os.environ | killing, capture_output=True)
        opens = command("inspect", "out").returncode == 0
        outcomes.append({x["stats"]["max"] for x in listed("out", "--stats").values()} if opens else set())
        assert len(outcomes[-1]) <= 1
    assert outcomes[0] == {1} and set() in outcomes


def test_what_was_private_stays_private():
    model_folder("in")
    convert("in", {}, "out")
    convert("in", {}, "out.pt")
    for path in (*Path("out").iterdir(), Path("out.pt")):
        path.chmod(0o600)
    Path("out").chmod(0o700)
    convert("in", {"*": "fp16"}, "out", "--max-shard-size=16")
    convert("in", {"*": "fp16"}, "out.pt")
    assert {path.stat().st_mode & 0o077 for path in (*Path("out").iterdir(), Path("out"), Path("out.pt"))} == {0}
