"""The probe finds the models and the steps of any loop, changes nothing, and keeps the evidence."""

import copy
import os
import signal
import weakref

import h5py
import pytest
import torch
import transformers
from torch import nn

import halfwise
from driving import Lambda, answer, assert_bit_equal, found
from halfwise.watching import session, snapshots
from watched_loops import Net, batch, cause_of, loop, spike, watched


def paths():
    with h5py.File("run.h5") as record:
        return [*record["modules/path"].asstr()]


def accumulating(model):
    optimizer, losses = torch.optim.AdamW(model.eval().parameters()), []
    for _ in range(4):
        shares = []
        for _ in range(3):
            shares.append(model(batch(model)).square().mean() / 3)
            shares[-1].backward()
        optimizer.step()
        model.zero_grad()
        losses.append(sum(shares).item())
    return losses


def two_optimizers(model):
    optimizers = torch.optim.SGD(model.stem.parameters(), 1e-3), torch.optim.Adam(model.head.parameters())
    losses = []
    for _ in range(4):
        model.zero_grad()
        (loss := model(batch(model)).square().mean()).backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
    return losses


def by_hand(model):
    losses = []
    for _ in range(4):
        (loss := model(batch(model)).square().mean()).backward()
        for parameter in model.parameters():
            parameter.data -= 1e-3 * parameter.grad
            parameter.grad = None
        losses.append(loss.item())
    return losses


def with_closure(model):
    optimizer, x = torch.optim.LBFGS(model.parameters(), 0.1, max_iter=3), batch(model)

    def closure():
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(3)]


def with_checks(model):
    """Calls before the optimiser exists, between the steps and after them are no steps."""

    def check(*_):
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            model(batch(model))

    check(), check()
    losses = loop(model, 4, check)
    check()
    return losses


def by_parts(model):
    optimizer, losses = torch.optim.SGD(model.parameters(), 1e-3), []
    for _ in range(4):
        optimizer.zero_grad()
        (loss := model.head(model.stem(batch(model))).square().mean()).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def compiled(model):
    torch.compiler.reset()
    return loop(torch.compile(model, backend="aot_eager", fullgraph=True), 4)


def compiled_function(model):
    torch.compiler.reset()
    optimizer, losses = torch.optim.SGD(model.parameters(), 1e-3), []
    loss_of = torch.compile(lambda x: model(x).square().mean(), backend="aot_eager", fullgraph=True)
    for _ in range(4):
        optimizer.zero_grad()
        (loss := loss_of(batch(model))).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    "work", [accumulating, two_optimizers, by_hand, with_closure, with_checks, by_parts, compiled, compiled_function]
)
def test_a_loop_keeps_its_weights_and_its_own_step_numbers(work):
    plain, model = Net(), Net()
    model.load_state_dict(plain.state_dict())
    torch.manual_seed(1)
    losses = work(plain)
    torch.manual_seed(1)
    report = watched(lambda: work(model))
    assert_bit_equal(model.state_dict(), plain.state_dict())
    assert report["loss"] == pytest.approx(losses) and not found(report)
    assert paths() == ["", "stem", "block", "block.proj", "head"]


def test_a_step_that_the_program_leaves_out_counts_as_skipped():
    model = Net().half()

    def work():
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        for step in range(5):
            optimizer.zero_grad()
            (model(batch(model)).float().square().mean() * (1e6 if step == 2 else 1)).backward()
            if nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
                optimizer.step()

    report = watched(work)
    assert report["skipped_steps"] == [2] and len(report["loss"]) == 5 and report["breakdown"] is None


def test_what_an_earlier_run_has_left_is_not_blamed():
    old = Net().half()
    optimizer = torch.optim.SGD(old.parameters(), 1e-3)
    loop(old, 2, spike(old, 0), optimizer)
    assert not found(watched(lambda: loop(Net()))) and "Net" not in paths()


def test_a_model_whose_own_method_calls_its_parts_is_found_whole():
    class Writer(Net):
        @torch.no_grad()
        def generate(self, x):
            return self.head(self.stem(x))

    watched(lambda: Writer().generate(torch.ones(8)))
    assert paths() == ["", "stem", "block", "block.proj", "head"]


def test_a_trainer_that_is_a_module_has_the_snapshot_of_its_models_call():
    trainer = Lambda(lambda self, x: loop(self.net, 5, spike(self.net, 3)), net=Net().half())
    report = watched(lambda: trainer(None))
    assert cause_of(report) == ("overflow", 3, "forward", "net.block") and len(report["loss"]) == 5
    assert found(answer("run", report["snapshot"])) == [("error", "overflow", "net.block")]


def test_a_teacher_is_named_after_its_class_and_no_model_is_kept_alive():
    teacher, student = Net().half(), Net().half()
    reference = weakref.ref(teacher)

    def work():
        nonlocal teacher
        optimizer = torch.optim.SGD(student.parameters(), 1e-3)
        for step in range(4):
            spike(teacher, 2)(step, x := batch(student))
            with torch.no_grad():
                target = teacher(x)
            (student(x) - target).float().square().mean().backward()
            optimizer.step()
        teacher = None
        return reference()

    report = watched(work)
    assert cause_of(report) == ("overflow", 2, "forward", "Net.block") and report["result"] is None
    assert found(answer("run", report["snapshot"]))[0] == ("error", "overflow", "Net.block")


def test_a_fault_in_compiled_code_has_its_module():
    torch.compiler.reset()
    model = Net().half()
    fast = torch.compile(model, backend="aot_eager")
    assert cause_of(watched(lambda: loop(fast, 5, spike(model, 3)))) == ("overflow", 3, "forward", "block")


def test_a_module_that_compiles_itself_makes_the_same_graphs():
    def work():
        torch.compiler.reset()
        model, graphs = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), Net()), []
        model.compile(backend=lambda graph, _: graphs.append(len(graph.graph.nodes)) or graph)
        return graphs, len(loop(model, 2))

    plain, report = work(), watched(work)
    assert report["result"] == plain and len(report["loss"]) == 2


def test_a_model_that_fx_has_traced_has_its_snapshot():
    def work():
        model = nn.Sequential(nn.Sequential(nn.Linear(8, 8)), nn.Linear(8, 1))
        loop(torch.fx.symbolic_trace(model), 3, lambda step, x: x.mul_(torch.nan if step == 2 else 1))

    report = watched(work)
    assert cause_of(report)[1] == 2 and report["snapshot"], report["notes"]


def tiny_gpt():
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=None)
    return transformers.GPT2LMHeadModel(config)


def test_the_trainer_of_transformers():
    def work(model):
        data = [{"input_ids": x, "labels": x} for x in torch.arange(200).remainder(47).view(25, 8)]
        options = {"max_steps": 3, "gradient_accumulation_steps": 2, "logging_steps": 1, "use_cpu": True}
        arguments = transformers.TrainingArguments("out", per_device_train_batch_size=2, save_strategy="no", **options)
        trainer = transformers.Trainer(model, arguments, train_dataset=data)
        trainer.train()
        return trainer.state.log_history[:3]

    work(plain := copy.deepcopy(model := tiny_gpt()))
    report = watched(lambda: work(model))
    assert_bit_equal(model.state_dict(), plain.state_dict())
    assert report["loss"] == pytest.approx([x["loss"] for x in report["result"]], rel=1e-3) and not found(report)
    assert report["gradient_norm"] == pytest.approx([x["grad_norm"] for x in report["result"]], rel=1e-3)


def test_the_snapshot_of_a_generated_token_has_the_cache_as_it_was():
    model = tiny_gpt().half().eval()
    model.transformer.wpe.weight.data[6] = 4e4
    model.transformer.wte.weight.data[:, 0] = 0
    model.transformer.h[1].mlp.c_proj.bias.data[0] = 4e4

    def work():
        return model.generate(torch.tensor([[1, 2, 3, 4]]), max_new_tokens=5, do_sample=False, pad_token_id=0)

    tokens, report = work(), watched(work)
    assert torch.equal(report["result"], tokens)
    assert cause_of(report) == ("overflow", 3, "forward", "transformer.h.1")
    assert ("error", "overflow", "transformer.h.1") in found(answer("run", report["snapshot"]))


@pytest.mark.parametrize("forks", [True, False])
def test_a_snapshot_has_the_state_before_the_call_and_leaves_the_program_as_it_was(forks, monkeypatch):
    if not forks:  # as on a GPU
        monkeypatch.setattr(snapshots, "_failure_in_child", snapshots._failure_of)

    def work(model):
        torch.manual_seed(1)
        loop(model, 4, spike(model, 3))
        return torch.rand(3)

    model = Net()
    model.head = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(), model.head)
    drawn = work(plain := copy.deepcopy(model.half()))
    report = watched(lambda: work(model))
    assert_bit_equal((report["result"], model.state_dict()), (drawn, plain.state_dict()))
    assert [os.stat(x).st_mode & 0o777 for x in ("run.h5", report["snapshot"])] == [0o600, 0o600]
    assert found(answer("run", report["snapshot"])) == [("error", "overflow", "block")]
    assert not found(answer("run", report["snapshot"], "--set=*=fp32", status=0))


def test_a_snapshot_opens_under_the_programs_autocast_and_replaces_no_file():
    model = Net()
    open("run-step0.pt2", "w").close()
    model.block.gain = 6e4
    report = watched(lambda: torch.autocast("cpu", torch.float16)(loop)(model, 1))
    assert report["snapshot"].endswith("run-step0-2.pt2") and not os.path.getsize("run-step0.pt2")
    again = answer("run", report["snapshot"], status=1)
    assert again["autocast"] == "fp16" and again["exact"] and found(again)[0] == ("error", "overflow", "block")


def test_the_snapshot_of_a_backward_fault_repeats_it_in_training():
    model = Net()
    model.block.code = lambda y: y + (y * 0).sqrt()
    report = watched(lambda: loop(model, 2))
    again = answer("train", report["snapshot"], "--steps=1", "--reference=none", status=1)["breakdown"]
    assert (again["phase"], again["module"]) == ("backward", "block")


def test_stopping_on_a_fault_keeps_the_weights_sound():
    model = Net().half()
    with pytest.raises(SystemExit), halfwise.watch(model, stop_on_fault=True) as watch:
        loop(model, before=spike(model, 3))
    assert cause_of(watch.report) == ("overflow", 3, "forward", "block") and len(watch.report["loss"]) == 4
    assert str(watch.report["gradient_norm"][-1]) == "nan"  # and not 0, though no gradient was computed
    assert all(x.isfinite().all() for x in model.parameters())


def test_a_failure_of_the_probe_leaves_the_loop_running(monkeypatch):
    monkeypatch.setattr(session, "with_optimized", lambda *_: 1 / 0)
    with halfwise.watch() as watch:
        assert len(loop(Net())) == 8
    assert "ZeroDivisionError" in watch.report["program"]["probe_failure"]


def test_an_error_of_a_signals_handler_reaches_the_program(monkeypatch):
    def handler(*_):
        raise TimeoutError

    monkeypatch.setattr(session, "with_optimized", lambda _: signal.raise_signal(signal.SIGUSR1))
    earlier = signal.signal(signal.SIGUSR1, handler)
    with pytest.raises(TimeoutError), halfwise.watch() as watch:
        loop(Net())
    signal.signal(signal.SIGUSR1, earlier)
    assert watch.report["program"]["probe_failure"] is None


def test_a_block_leaves_no_hook_behind_and_a_bad_record_is_refused():
    before = nn.Module._call_impl, torch.autograd.backward
    watched(lambda: loop(Net(), 1))
    assert (nn.Module._call_impl, torch.autograd.backward) == before
    with pytest.raises(halfwise.HalfwiseError, match="missing"), halfwise.watch(record="missing/run.h5"):
        pass
