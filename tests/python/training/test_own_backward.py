"""A model whose own code decides its gradients still runs, and is refused for training by the name of that code."""

import copy
import functools
import json
import zipfile

import pytest
import torch
from torch import nn

import halfwise
from driving import Lambda, assert_bit_equal, complaint, run, train
from halfwise.live.gradient_hooks import may_change_gradient

seen = []


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Doubling(Reversal):
    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


class Rounding(torch.autograd.Function):
    forward = staticmethod(lambda x: x.round())
    setup_context = staticmethod(lambda context, inputs, output: None)
    backward = staticmethod(lambda context, gradient: gradient)


reverse = Reversal.apply


def local_function(y):
    class Local(Reversal):
        pass

    return Local.apply(y)


def clip(gradient):
    return gradient.clamp(-1, 1)


def hooked(y, hook=clip):
    y.register_hook(hook)
    y.retain_grad()
    return y


def hooked_node(y):
    if y.grad_fn is not None:
        y.grad_fn.register_prehook(lambda gradients: (-gradients[0],))
    return y


def packed(y):
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.bfloat16(), lambda x: x.float()):
        return y.sin()


def through_a_slice(y):
    whole = torch.zeros(2, 8, dtype=y.dtype)
    whole[:, :4].copy_(y)
    return reverse(whole)


def after_layer(code):
    return Lambda(lambda self, x: code(self.fc(x)), fc=nn.Linear(4, 4))


def with_hook(register):
    model = after_layer(torch.tanh)
    register(model.fc)
    return model


def capture(model, loss=torch.sum):
    x = torch.randn(2, 4)
    halfwise.capture(model, x, "model.pt2", loss, train=True, autocast=False, sizes=False)
    return x


REFUSED = [
    ("Reversal", lambda: after_layer(reverse)),
    ("Reversal", lambda: after_layer(through_a_slice)),
    ("Doubling", lambda: after_layer(lambda y: Doubling.apply(y) if y.requires_grad else y)),
    ("Rounding", lambda: after_layer(Rounding.apply)),
    ("Local", lambda: after_layer(local_function)),
    ("the hook clip at test_own_backward.py", lambda: after_layer(hooked)),
    ("the hook clip at", lambda: after_layer(lambda y: hooked(y) if y.requires_grad else y)),
    ("the hook <lambda> at", lambda: after_layer(hooked_node)),
    ("on saved tensors", lambda: after_layer(packed)),
    ("the hook clip on fc.weight", lambda: with_hook(lambda fc: fc.weight.register_hook(clip))),
    ("on fc.bias", lambda: with_hook(lambda fc: fc.bias.register_post_accumulate_grad_hook(lambda p: p.grad.zero_()))),
    ("<lambda> on fc", lambda: with_hook(lambda fc: fc.register_full_backward_pre_hook(lambda _, g: (-g[0],)))),
]


@pytest.mark.parametrize(("name", "make"), REFUSED)
def test_own_backward_code_is_refused_by_name_and_the_model_still_runs(name, make):
    model = make()
    x = capture(model)
    assert name in complaint("train", "model.pt2")
    assert_bit_equal(run({}, "--exact")[1], [model(x).detach()])


def test_a_function_in_the_loss_is_refused():
    capture(nn.Linear(4, 4), lambda y: reverse(y).sum())
    assert "Reversal" in complaint("train", "model.pt2")


def test_a_capture_that_names_the_function_in_a_note_is_refused():
    capture(nn.Linear(4, 4))
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile("older.pt2", "w") as older:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("halfwise/capture.json"):
                note = (
                    "The backward code of Reversal is not captured. The steps use the derivative of the forward code."
                )
                content = json.dumps(json.loads(content) | {"training_notes": [note]})
            older.writestr(name, content)
    assert "of its own: Reversal." in complaint("train", "older.pt2")


def saved_on_cpu(y):
    with torch.autograd.graph.save_on_cpu():
        return y.sin()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Lambda(lambda self, x: self.fc(reverse(x)), fc=nn.Linear(4, 4)),
        lambda: after_layer(lambda y: y * Rounding.apply(y.detach())),
        lambda: after_layer(lambda y: y * torch.no_grad()(Rounding.apply)(y)),
        lambda: after_layer(lambda y: hooked(y, seen.append)),
        lambda: after_layer(saved_on_cpu),
        lambda: with_hook(lambda fc: fc.register_full_backward_hook(lambda _, into, out: seen.append(out[0].norm()))),
    ],
)
@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_backward_code_that_changes_no_gradient_is_trained(make):
    model = make()
    x = capture(model)
    model(x).sum().backward()
    norm = torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm().item()
    assert train({}, 1, "sgd", 0.1)["gradient_norm"] == [pytest.approx(norm)]


def test_hooks_that_only_log_are_told_from_those_that_may_change_a_gradient():
    def logs(gradient):
        if gradient.isnan().any():
            seen[0] = gradient.norm()

    def hands_back(gradient):
        print(gradient.shape)
        return gradient

    def rebinds(gradient):
        gradient = gradient / 2
        return gradient

    def sometimes(gradient):
        return gradient.nan_to_num() if gradient.isnan().any() else None

    def masks(gradient):
        gradient[0, 1:] = 0

    def scales(gradient):
        gradient.data.mul_(2)

    assert not any(
        map(may_change_gradient, [logs, hands_back, functools.partial(logs), print, lambda g: print(g.max())])
    )
    changing = [clip, rebinds, sometimes, masks, scales, torch.neg, lambda g: seen.append(g) or -g, nn.Tanh()]
    assert all(map(may_change_gradient, changing))


@pytest.mark.parametrize("create_graph", [True, False])
@pytest.mark.parametrize("activation", [torch.tanh, torch.relu_, lambda y: y.softmax(1) * y.detach(), nn.LayerNorm(4)])
def test_a_gradient_penalty_trains_as_in_pytorch(activation, create_graph):
    def code(self, x):
        x = x.detach().requires_grad_()
        score = self.out(self.activation(self.fc(x))).sum()
        return score + torch.autograd.grad(score, x, create_graph=create_graph, retain_graph=True)[0].norm()

    model = Lambda(code, fc=nn.Linear(4, 4), activation=copy.deepcopy(activation), out=nn.Linear(4, 1))
    x = capture(model)
    report, stepper, losses = train({}, 3, "sgd", 0.02), torch.optim.SGD(model.parameters(), 0.02), []
    for _ in range(3):
        stepper.zero_grad()
        (loss := model(x)).backward()
        losses.append(loss.item())
        stepper.step()
    assert report["loss"] == pytest.approx(losses, abs=1e-5)


def test_a_model_that_calls_backward_runs_and_is_not_trained():
    model = after_layer(lambda y: y.sum().backward(retain_graph=True) or y.tanh())
    x = capture(model)
    assert "the call of backward at test_own_backward.py" in complaint("train", "model.pt2")
    assert_bit_equal(run({"*": "bf16"}, "--exact")[1], [model.bfloat16()(x.bfloat16()).detach()])
