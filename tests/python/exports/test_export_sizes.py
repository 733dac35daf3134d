"""An exported .pt2 takes other sizes where the model's code allows, and says beforehand where it does not."""

import random
from pathlib import Path

import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, assert_bit_equal, command, convert, eager, rule_options, run, under_saved_plan


def attend(self, x):
    count, length, width = x.shape
    heads = (x + self.positions[:, :length]).view(count, length, 2, width // 2).transpose(1, 2)
    scores = (heads @ heads.mT).masked_fill(torch.ones(length, length).triu(1) > 0, -torch.inf)
    mixed = (scores.softmax(-1) @ heads).transpose(1, 2).reshape(len(x) * length, width)
    return self.head(mixed).view(count, -1, 3).sum(1) / length


def attention():
    return Lambda(attend, positions=nn.Parameter(torch.randn(1, 20, 8)), head=nn.Linear(8, 3))


def exported(model, x, rules):
    """Exports the model as a .pt2. Returns the loaded program, and the command's standard error and output."""
    halfwise.capture(model, x, "model.pt2", autocast=False)
    run(rules, "--exact", "--no-fixes")
    done = command("convert", "model.pt2", *rule_options(rules), "--exact", "-o", "out.pt2")
    assert done.returncode == 0, done.stderr
    return torch.export.load("out.pt2").module(), done.stderr, done.stdout


@pytest.mark.parametrize(
    ("first", "rules"),
    [((2, 8, 8), {"*": "bf16", "head": "fp64"}), ((1, 2, 8), {"*": "fp16"}), ((3, 20, 8), {"*": "fp64"})],
)
def test_any_batch_size_and_length_give_what_pytorch_gives(first, rules):
    model = attention()
    program, warning, notes = exported(model, torch.randn(first), rules)
    assert not warning
    assert "fp32[any, any up to 20, 8]" in notes
    planned, chance = under_saved_plan(model), random.Random(0)
    for count, length in [(1, 5), (2, 20), *((chance.randint(2, 9), chance.randint(2, 19)) for _ in range(10))]:
        x = torch.randn(count, length, 8)
        assert_bit_equal(eager(program, x), eager(planned, x))


def test_a_picture_may_shrink_to_one_pixel_on_its_way():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, 2, 1), nn.ReLU()).eval()
    program, _, notes = exported(model, torch.randn(2, 3, 16, 16), {"*": "fp64"})
    assert "fp32[any, 3, any, any]" in notes
    x = torch.randn(1, 3, 4, 3)
    assert_bit_equal(eager(program, x), eager(under_saved_plan(model), x))


def test_a_branch_on_a_size_becomes_a_limit():
    program, _, notes = exported(Lambda(lambda self, x: x * 2 if x.shape[1] < 10 else x * 3), torch.ones(2, 4), {})
    assert "any up to 9" in notes
    assert program(torch.ones(5, 9)).eq(2).all()
    with pytest.raises((AssertionError, RuntimeError)):
        program(torch.ones(5, 10))


@pytest.mark.parametrize(
    ("code", "first", "fixed", "other"),
    [
        (
            lambda self, x: sum(x[:, i] for i in range(x.shape[1])).view(-1, 3) + x.new_ones(3) * x[:, 0],
            (2, 5, 3),
            "sequence length",
            (4, 5, 3),
        ),
        (lambda self, x: x.view(2, -1) * int(x.shape[0]), (2, 5, 3), "batch size", (2, 7, 3)),
        (
            lambda self, x: (
                x + 1
                if x.shape[0] == 1  # which a trace of two samples never sees
                else x.relu()
            ),
            (1, 5, 3),
            "batch size",
            (1, 5, 3),
        ),
    ],
)
def test_what_the_code_fixes_is_said_before_writing(code, first, fixed, other):
    model, x = Lambda(code), torch.randn(other)
    program, warning, _ = exported(model, torch.randn(first), {"*": "bf16"})
    assert warning.startswith(f"The {fixed}")
    assert_bit_equal(eager(program, x), eager(under_saved_plan(model), x))


def test_other_conditions_and_results_that_are_no_tensors_are_named():
    model = Lambda(lambda self, x: (torch.cat([part.cumsum(1) for part in x.split(4, 1)], 1), "done"))
    _, warning, notes = exported(model, torch.randn(2, 7), {})
    assert "only some sizes" in warning and "// 4" in warning
    assert "not the numbers or texts" in notes


def test_a_plain_export_keeps_its_own_free_sizes():
    model, x = attention(), torch.randn(3, 6, 8)
    model.code = lambda self, x: self.head(x.reshape(x.shape[0] * x.shape[1], 8))
    sizes = ({0: torch.export.Dim("count", max=7)},)
    torch.export.save(torch.export.export(nn.Sequential(model), (x,), dynamic_shapes=sizes), "plain.pt2")
    assert any("fp32[any up to 7, 6, 8]" in note for note in convert("plain.pt2", {"*": "fp64"}, "out.pt2")["notes"])
    assert torch.export.load("out.pt2").module()(torch.ones(5, 6, 8)).shape == (30, 3)


def test_a_transformer_that_was_captured_with_padding_takes_any_batch():
    transformers = pytest.importorskip("transformers")
    Path("bert.py").write_text(
        "import torch, transformers\n"
        "def build():\n"
        "    sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, vocab_size=9)\n"
        "    model = transformers.BertModel(transformers.BertConfig(**sizes, use_cache=False)).eval()\n"
        "    model.save_pretrained('bert')\n"
        "    return model, dict(input_ids=torch.ones(2, 3).long(), attention_mask=torch.tensor([[1, 1, 0], [1, 1, 1]]))"
    )
    convert("bert.py:build", {"*": "fp64"}, "out.pt2")
    program, model = torch.export.load("out.pt2").module(), transformers.BertModel.from_pretrained("bert").double()
    for mask in (torch.ones(3, 7), torch.ones(5, 4).tril()):
        batch = {"input_ids": torch.randint(9, mask.shape), "attention_mask": mask.long()}
        torch.testing.assert_close(program(**batch)["last_hidden_state"], model(**batch).last_hidden_state)


def test_a_repaired_constant_leaves_large_sizes_alone():
    model = Lambda(lambda self, x: x.new_full((70_000,), -1e9) + x.sum())
    x = torch.zeros(2, 3)
    program, _, _ = exported(model, x, {"*": "fp16"})
    assert_bit_equal(eager(program, x), [torch.full((70_000,), -65504.0, dtype=torch.float16)])
