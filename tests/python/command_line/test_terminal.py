"""What the commands print: names stay text, fixes can be pasted, and output that is lost is a failure."""

import json
import os
import shlex
import subprocess
import unicodedata

import pytest
import torch
from safetensors.torch import save_file

import halfwise
from driving import PROGRAMS, Lambda, command, scale

HOSTILE = "a\x1b[2J\x7f\x9b\u202e\u2066\u200b\u2028\U000e0041\r\nWrote it"


def hidden_in(text):
    return {c for c in text if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")}


def test_no_hidden_character_of_a_name_is_printed():
    save_file({f"{HOSTILE}.weight": torch.tensor([1e6]), "名前é.weight": torch.ones(1)}, "a.safetensors")
    torch.save({HOSTILE: "text", "w": torch.ones(1)}, "a.pt")
    for words in (
        ["inspect", "a.safetensors"],
        ["inspect", "a.safetensors", "--json"],
        ["inspect", HOSTILE],
        ["inspect", "a.pt"],
        ["convert", "a.pt", "-o", "out.safetensors"],
        ["convert", "a.safetensors", "--set", "absent=fp16", "-o", "out.pt"],
        ["convert", "a.safetensors", "--set", "*=fp16", "-o", "out.pt"],
    ):
        done = command(*words)
        said = done.stdout + done.stderr
        assert "Wrote it" in said and not hidden_in(said) and "\nWrote it" not in said, said
    assert "名前é" in command("inspect", "a.safetensors").stdout
    names = [x["name"] for x in json.loads(command("inspect", "a.safetensors", "--json").stdout)["tensors"]]
    assert names == [f"{HOSTILE}.weight", "名前é.weight"]


def test_a_printed_fix_moves_just_its_module_when_pasted():
    names = [" a ", "b\n", 'it\'s \\n"$HOME"!', "c=d", "-e", "type:f", "g*[h]?", "\u202ei'\\", "\tj"]
    parts = {name: Lambda(lambda self, x: self.up(x) / 1e3, up=scale(1e3)) for name in names}
    model = Lambda(lambda self, x: [self.get_submodule(name)(x) for name in names], **parts)
    halfwise.capture(model, torch.full((1, 1), 100.0), "model.pt2", autocast=False, sizes=False)

    words = ["run", "model.pt2", "--device=cpu", "--set=*=fp16"]
    said = command(*words).stdout
    fixes = [line.partition("fix: ")[2] for line in said.splitlines() if line.startswith("  fix: ")]
    assert fixes and not hidden_in(said)
    pasted = " ".join([shlex.join([str(PROGRAMS / "halfwise"), *words, "--json"]), *fixes])
    done = subprocess.run(["bash", "-c", pasted], capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    assert done.returncode == 0, done.stderr
    dtypes = {module["path"]: module["dtype"] for module in json.loads(done.stdout)["modules"]}
    assert (dtypes[""], {dtypes[f"{name}.up"] for name in names}) == ("fp16", {"fp32"})


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "--version",
        "inspect a.safetensors",
        "inspect a.safetensors --json",
        "convert a.safetensors -o out.pt",
        "convert a.safetensors --set 0=fp16 -o out.pt --json",
    ],
)
def test_output_that_cannot_be_written_is_the_systems_failure(words):
    save_file({str(index): torch.tensor([1e6]) for index in range(300)}, "a.safetensors")
    reader, closed_pipe = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full:
        for output, cause in [(full, "No space left"), (closed_pipe, "Broken pipe")]:
            line = [PROGRAMS / "halfwise", *words.split()]
            done = subprocess.run(line, stdout=output, stderr=subprocess.PIPE, text=True)
            assert done.returncode == 3
            assert done.stderr.startswith(f"halfwise: Standard output could not be written: {cause}")
        assert subprocess.run(line, stdout=full, stderr=full).returncode == 3
    os.close(closed_pipe)
