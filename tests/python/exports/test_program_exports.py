"""An exported .pt2 is right or raises, and holds nothing of the user's samples or folders."""

import dataclasses
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import Lambda, answer, assert_bit_equal, command, complaint, convert, eager


def program_of(model, x, rules=None):
    halfwise.capture(model, x, "model.pt2", autocast=False)
    convert("model.pt2", rules or {}, "out.pt2")
    return torch.export.load("out.pt2").module()


def served_shapes(program, model, shapes):
    """Returns the shapes that the program takes, and checks that it gives the model's result for each."""
    served = []
    for shape in shapes:
        x = torch.randn(shape)
        try:
            got = eager(program, x)
        except (AssertionError, RuntimeError):
            continue
        assert_bit_equal(got, eager(model, x))
        served.append(shape)
    return served


def checked(self, x):
    if x.shape[0] != 1 and x.shape[0] < 0:
        raise ValueError("no such size")
    return x[:, : x.shape[1]].contiguous().relu()


def by_rank(self, x):
    y = x.sum(1).squeeze()
    return y * 2 if y.dim() else y


SHAPES = [(0, 4), (1, 1), (1, 4), (4, 1), (2, 2), (5, 6)]


@pytest.mark.parametrize(
    ("code", "served"),
    [
        (lambda self, x: x * (2 if len(x) == 1 else 3), [(4, 1), (2, 2), (5, 6)]),
        (lambda self, x: x.relu() if x.size(1) > 1 else x, [(1, 4), (2, 2), (5, 6)]),
        (lambda self, x: (x + 1, x + 2)[:: 1 if x.shape[0] - 1 else -1], [(4, 1), (2, 2), (5, 6)]),
        (lambda self, x: x + 1 if x.shape[0] == 1 and x.shape[1] == 1 else x, [(4, 1), (2, 2), (5, 6)]),
        (lambda self, x: x.sum(0) + (0 if x.numel() else 7), [(1, 1), (1, 4), (4, 1), (2, 2), (5, 6)]),
        (lambda self, x: x / max(x.shape[0] - 1, 1), [(2, 2), (5, 6)]),
        (lambda self, x: x / min(x.shape[0], 2), [(2, 2), (5, 6)]),
        (lambda self, x: x[:2] / x[:2].shape[0], [(2, 2), (5, 6)]),
        (by_rank, [(4, 1), (2, 2), (5, 6)]),
        (lambda self, x: x.sum(1, keepdim=True).squeeze(), [(1, 1), (1, 4), (5, 6)]),
        (checked, [(1, 1), (1, 4), (5, 6)]),
    ],
)
def test_a_small_size_is_right_or_refused(code, served):
    model = Lambda(code)
    assert set(served) <= set(served_shapes(program_of(model, torch.randn(3, 5)), model, SHAPES))


def test_a_first_batch_of_one_keeps_its_branch_to_itself():
    model = Lambda(lambda self, x: x * (2 if x.shape[0] == 1 else 3))
    assert served_shapes(program_of(model, torch.randn(1, 4)), model, SHAPES) == [(1, 4)]


def test_the_least_size_is_named_and_survives_a_second_export():
    model = Lambda(lambda self, x: x - x.mean(0) if x.shape[0] > 1 else x)
    halfwise.capture(model, {"x": torch.randn(3, 4)}, "model.pt2", autocast=False)
    convert("model.pt2", {}, "first.pt2")
    assert "x=fp32[any from 2, any]" in convert("first.pt2", {}, "out.pt2")["notes"][0]
    program = torch.export.load("out.pt2").module()
    assert served_shapes(lambda x: program(x=x), model, [(1, 4), (2, 4)]) == [(2, 4)]


@dataclasses.dataclass(slots=True)
class Settings:
    offset: object


@pytest.mark.parametrize("offset", [torch.ones(2), [SimpleNamespace(deep=torch.ones(2))], torch.ones(2).numpy()])
def test_a_tensor_inside_an_object_is_refused_by_name(offset):
    def code(self, x, settings):
        return x + torch.as_tensor(settings.offset[0].deep if isinstance(offset, list) else settings.offset)

    halfwise.capture(Lambda(code), (torch.ones(2, 2), Settings(offset)), "model.pt2", autocast=False, sizes=False)
    assert "'args_0' (a Settings)" in complaint("convert", "model.pt2", "-o", "out.pt2")
    assert not Path("out.pt2").exists()


def test_an_object_with_no_tensor_is_no_obstacle():
    program = program_of(Lambda(lambda self, x, settings: x + settings.offset), (torch.ones(2), Settings(3)))
    assert program(torch.zeros(2), None).tolist() == [3, 3]


def test_a_program_holds_no_sample_and_no_folder_and_says_that_its_inputs_are_not_real():
    def code(self, x, ids):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return self.table(ids).sum(1) @ torch.eye(3) + x

    x, ids = torch.randn(4, 3), torch.randint(2, 900, (4, 5))
    program = program_of(Lambda(code, table=nn.Embedding(900, 3)), (x, ids), {"*": "fp16"})
    assert program(x[:3], ids[:3]).shape == (3, 3)
    content = Path("out.pt2").read_bytes()
    with zipfile.ZipFile("out.pt2") as archive:
        content += b"".join(map(archive.read, archive.namelist()))
    assert b'"repairs": [{' in content
    private = [tensor[0].numpy().tobytes() for tensor in (x, x.half(), ids)]
    private += [
        bytes(Path(file).parent) for file in (__file__, halfwise.__file__, torch.__file__, Path("x").absolute())
    ]
    assert not [text for text in private if text in content]

    assert "no real inputs, so it judges no plan" in command("run", "out.pt2", "--device=cpu").stdout
    save_file({"args_0": x, "args_1": ids}, "real.safetensors")
    assert "placeholders" not in " ".join(
        answer("run", "out.pt2", "--device=cpu", "--inputs=real.safetensors")["notes"]
    )
