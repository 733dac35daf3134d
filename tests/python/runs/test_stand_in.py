"""Where the CPU, standing in for a GPU, rounds and refuses as CUDA's kernels do."""

import pytest
import torch
from torch import nn

import halfwise
from driving import HALF, Lambda, assert_bit_equal, examine, found, run, train

BF16 = {"*": "bf16"}
ROWS, GROUPS = 900, 3


def in_turn(start, index, terms, combine=torch.add):
    """Rounds after each term, as atomic operations do."""
    result = start.clone()
    for group, term in zip(index.tolist(), terms, strict=True):
        result[group] = combine(result[group], term)
    return result


def wide(index, x):
    return index[:, None].expand_as(x)


def zeros(x):
    return x.new_zeros(GROUPS, x.shape[1])


def summed(index, x):
    return in_turn(zeros(x), index, x)


def averaged(index, x):
    return summed(index, x) / summed(index, torch.ones_like(x))


def running(_, x):
    totals = x.clone()
    for row in range(1, len(x)):
        totals[row] += totals[row - 1]
    return totals


CALLS = {
    "index_add": (lambda i, x: zeros(x).index_add(0, i, x), summed),
    "index_add_ on the last axis": (
        lambda i, x: zeros(x).t().index_add_(-1, i, x.t(), alpha=2).t(),
        lambda i, x: summed(i, 2 * x),
    ),
    "scatter_add": (lambda i, x: zeros(x).scatter_add(0, wide(i, x), x), summed),
    "into one value": (
        lambda i, x: x.new_zeros(1).scatter_add(0, i * 0, x[:, 0]),
        lambda i, x: summed(i * 0, x)[:1, 0],
    ),
    "scatter with add": (
        lambda i, x: zeros(x).scatter_(0, wide(i, x), 1.0, reduce="add"),
        lambda i, x: summed(i, x**0),
    ),
    "scatter_reduce": (
        lambda i, x: (zeros(x) + 7).scatter_reduce(0, wide(i, x), x, "mean", include_self=False),
        averaged,
    ),
    "index_reduce": (lambda i, x: zeros(x).index_reduce(0, i, x, "mean", include_self=False), averaged),
    "product": (
        lambda i, x: (zeros(x) + 1).scatter_reduce(0, wide(i, x), 1 + x / 64, "prod"),
        lambda i, x: in_turn(zeros(x) + 1, i, 1 + x / 64, torch.mul),
    ),
    "amax": (
        lambda i, x: zeros(x).scatter_reduce(0, wide(i, x), x, "amax"),
        lambda i, x: in_turn(zeros(x), i, x, torch.maximum),
    ),
    "index_put of wide rows": (lambda i, x: zeros(x).index_put((i,), x, accumulate=True), summed),
    "index_put of narrow rows": (
        lambda i, x: zeros(x[:, :32]).index_put((i,), x[:, :32], accumulate=True),
        lambda i, x: summed(i, x[:, :32].float()).to(x.dtype),
    ),
    "cumsum down the columns": (lambda _, x: x.cumsum(0), running),
    "cumsum along the rows": (lambda _, x: x.t().cumsum(1), lambda _, x: x.t().cumsum(1)),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
def test_half_sums_round_where_cuda_does(name):
    call, expected = CALLS[name]
    model, x = Lambda(lambda self, x: call(self.index, x)), (0.5 + torch.rand(ROWS, 40)).bfloat16()
    model.register_buffer("index", torch.randint(GROUPS, (ROWS,)))
    halfwise.capture(model, x.float(), "model.pt2", autocast=False, sizes=False)
    assert_bit_equal(run(BF16)[1], [expected(model.index, x)])
    assert_bit_equal(run(BF16, "--exact")[1], [model(x)])


def test_a_stalled_sum_is_blamed_on_its_line_and_trains_with_its_plain_gradient():
    pool = Lambda(lambda self, x: x.new_zeros(2, 1).index_add(0, torch.arange(len(x)) % 2, x) / 2048)
    model = nn.Sequential(nn.Linear(1, 1, bias=False), pool)
    nn.init.ones_(model[0].weight)
    halfwise.capture(model, torch.ones(4096, 1), "model.pt2", loss=lambda y: y.mean(), autocast=False, sizes=False)
    report = run(BF16)[0]
    assert found(report) == [("warning", "precision_loss", "1"), ("error", "result_wrong", "")]
    assert report["findings"][0]["op"] == "aten.index_add.default" and report["loss"] == 256 / 2048
    assert train(BF16, 2, "sgd", 0.5)["loss"] == [256 / 2048, 128 / 2048]


@pytest.mark.parametrize(("head", "mask", "repairs"), [(16, torch.float32, 1), (12, torch.float32, 0), (16, None, 0)])
def test_fused_attention_wants_its_mask_in_the_querys_dtype(head, mask, repairs):
    def code(self, x):
        return nn.functional.scaled_dot_product_attention(x, x, x, torch.eye(6, dtype=mask or x.dtype))

    report = examine(Lambda(code), torch.randn(1, 2, 6, head))
    assert [(f["kind"], f["device"]) for f in report["findings"]] == [("dtype_mismatch", "cuda")] * repairs
    exact = run(HALF, "--exact")[0]
    assert exact["findings"] == [] and len(exact["repairs"]) == repairs
