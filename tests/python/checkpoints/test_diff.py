"""`halfwise diff`, against PyTorch's arithmetic."""

import math
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from driving import PROGRAMS, answer, command, complaint


def diff(first, second):
    torch.save(first, "first.pt")
    torch.save(second, "second.pt")
    return answer("diff", "first.pt", "second.pt", status=0)


def by_name(result, key):
    return {tensor["name"]: tensor[key] for tensor in result["tensors"]}


def error(first, second):
    return ((second.double() - first.double()).norm() / first.double().norm()).item()


def test_errors_between_any_two_dtypes():
    floats = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]
    dtypes = [*floats, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.int8, torch.int16, torch.int64, torch.uint8]
    first, second = {}, {}
    for one in dtypes:
        for other in dtypes:
            values = torch.rand(torch.randint(1, 40, (2,)).tolist()) * 100 + 1
            name = f"{one}.{other}".replace("torch.", "")
            first[name], second[name] = (
                values.to(one),
                (values + torch.rand(values.shape)).to(other).t().contiguous().t(),
            )
    result = diff(first, second)
    assert by_name(result, "error") == pytest.approx({x: error(first[x], second[x]) for x in first}, rel=1e-6)
    changes = {name: (second[name].double() - first[name].double()).abs() for name in first}
    assert by_name(result, "changed") == {name: change.count_nonzero() for name, change in changes.items()}
    assert by_name(result, "largest_change") == pytest.approx({x: change.max().item() for x, change in changes.items()})
    errors = [tensor["error"] for tensor in result["tensors"]]
    assert errors == sorted(errors, reverse=True)

    def is_summed(name, path):
        return name.startswith(f"{path}.") if path else first[name].is_floating_point()

    def joined(tensors, path):
        return torch.cat([x.double().flatten() for name, x in tensors.items() if is_summed(name, path)])

    for module in result["modules"]:
        assert module["error"] == pytest.approx(error(joined(first, module["path"]), joined(second, module["path"])))


def test_awkward_values():
    inf, nan = math.inf, math.nan
    pairs = {
        "kept": ([1.0, inf, nan, 0.0], [1.0, inf, nan, -0.0]),
        "broken": ([1.0, 2.0], [nan, 2.0]),
        "mended": ([nan, 2.0], [1.0, 2.0]),
        "turned": ([inf, 2.0], [-inf, 2.0]),
        "was_zero": ([0.0], [1.0]),
        "mask": ([-3e38], [-1.5e38]),
        "index": ([2**62], [2**62 + 1]),
        "flags": ([True, False], [True, True]),
        "complex": ([3 + 4j], [3 + 3j]),
        "empty": ([], []),
    }
    first, second = ({name: torch.tensor(pair[side]) for name, pair in pairs.items()} for side in (0, 1))
    first["huge"], second["huge"] = torch.tensor([[1e300], [3e300]], dtype=torch.float64)
    result = diff(first, second)
    infinite = dict.fromkeys(["broken", "mended", "turned", "was_zero"], math.inf)
    finite = {"kept": 0, "mask": 0.5, "index": 2**-62, "flags": 1, "complex": 0.2, "empty": 0, "huge": 2}
    errors = {name: float(text) for name, text in by_name(result, "error").items()}
    assert errors == pytest.approx(infinite | finite, abs=0, rel=1e-6)
    assert result["non_finite"] == 3 and "inf or NaN came or went in 3 places" in result["verdict"]


def test_what_cannot_be_compared_is_listed_apart():
    one = torch.ones(2, 3)
    result = diff({"a": one, "b": one, "c": one, "d": one}, {"a": one.t(), "b": one.cfloat(), "c": one, "e": one})
    assert [(x["name"], x["reason"]) for x in result["not_compared"]] == [
        ("a", "The shapes differ."),
        ("b", "Only one is complex."),
    ]
    assert (by_name(result, "error"), result["only_in_first"], result["only_in_second"]) == ({"c": 0}, ["d"], ["e"])
    text = command("diff", "first.pt", "second.pt").stdout
    assert text.startswith("No value differs in the 1 tensor compared. 2 tensors could not be compared, 1 is only in")
    assert "The shapes differ." in text and "Only in the second: e" in text
    assert "gone.pt does not exist" in complaint("diff", "first.pt", "gone.pt")


def test_a_tied_tensor_counts_once():
    def model(table, tied):
        return {"embed.weight": table, "norm.weight": torch.ones(4)} | ({"head.weight": table} if tied else {})

    result = diff(model(torch.ones(4), True), model(torch.zeros(4), True))
    assert by_name(result, "tied_to") == {"embed.weight": None, "head.weight": "embed.weight", "norm.weight": None}
    assert {module["path"]: module["values"] for module in result["modules"]} == {
        "": 8,
        "embed": 4,
        "head": 4,
        "norm": 4,
    }
    result = diff(model(torch.ones(4), True), model(torch.zeros(4), False))
    assert result["only_in_first"] == ["head.weight"] and "ties head.weight" in result["notes"][0]


def test_a_training_checkpoint_against_its_released_weights():
    weights = {"bert.fc.weight": torch.randn(3, 3), "bert.fc.bias": torch.randn(3), "head.weight": torch.randn(3)}
    average = {name: 2 * x for name, x in weights.items()}
    training = {"ema": average, "state_dict": weights, "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}}}
    result = diff(training, {name.removeprefix("bert."): x for name, x in weights.items()})
    assert by_name(result, "error") == {f"state_dict.{name}": 0 for name in weights}
    assert result["prefixes"] == ["state_dict.bert.", ""] and result["only_in_second"] == []
    assert len(diff(training, training)["tensors"]) == 7


def test_the_table_is_short_and_has_the_worst_module_first():
    first = {f"layers.{i}.{name}": torch.ones(2) for i in range(15) for name in ("weight", "bias")}
    second = {name: x + 0.01 for name, x in first.items()} | {"layers.7.bias": torch.zeros(2)}
    first["\x1b[2J.w"], second["\x1b[2J.w"] = torch.ones(1), torch.ones(1)
    diff(first, second)
    short, whole = (command("diff", "first.pt", "second.pt", *more).stdout for more in ([], ["--all"]))
    assert [line.split()[:2] for line in short.splitlines()[5:7]] == [["layers.7", "bias"], ["weight", "fp32"]]
    assert "and 10 more" in short and "[2J" not in short
    assert "\\x1b[2J" in whole and "\x1b" not in whole


def test_memory_does_not_grow_with_the_tensors():
    values = np.zeros((6000, 6000), np.float32)
    for name, last in [("first.h5", 1), ("second.h5", 3)]:
        values[-1, -1] = last
        with h5py.File(name, "w") as file:
            file.create_dataset("w", data=values, compression="lzf", chunks=(100, 6000))
    save_file({"w": torch.from_numpy(values)}, "second.safetensors")
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    for second in ("second.h5", "second.safetensors"):
        words = [sys.executable, "-S", "-c", peak, PROGRAMS / "halfwise", "diff", "first.h5", second]
        lines = subprocess.check_output(words, text=True).splitlines()
        assert "with an error of 200%." in lines[0]
        assert int(lines[-1]) < 110_000  # kB, where each tensor has 144,000
