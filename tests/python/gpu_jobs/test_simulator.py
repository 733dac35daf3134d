"""The simulated GPU itself: it must refuse, count and wait as CUDA does, or the tests that use it prove nothing."""

import pytest
import torch
from torch import nn

import halfwise
from driving import answer


def test_the_engine_and_python_share_a_log_without_the_self_test(gpu):
    halfwise.capture(nn.Linear(8, 4), torch.rand(2, 8), "model.pt2", autocast=False, sizes=False)
    arguments = ["run", "model.pt2", "--set=*=fp16", "--exact"]
    report = answer(*arguments, "--device=cuda")
    assert report["device"] == "cuda:0"
    assert report["error"] == pytest.approx(answer(*arguments, "--device=cpu")["error"])

    @gpu.python
    def _():
        torch.ones(2, 3, device="cuda") @ torch.ones(3, 5, device="cuda")

    log = gpu.take()
    assert log.where(program="engine").products("Half")[0].operands.startswith("Half[4]@cuda:0 Half[2,8]@cuda:0")
    assert not [entry for entry in log if "[20011]" in entry.operands or "[37,64]" in entry.operands]
    assert log.where(program="python").launches == {"fill_": 2, "mm": 1}


def test_the_engine_measures_alike_with_kernels_and_with_operators(simulate):
    model = nn.Sequential(nn.Linear(8, 4), nn.ReLU(), nn.Linear(4, 2))
    halfwise.capture(model, torch.rand(3, 8), "model.pt2", autocast=False, sizes=False)
    reports, launches = [], []
    for kernels in (True, False):
        gpu = simulate(kernels=kernels)
        reports.append(answer("run", "model.pt2", "--set=*=fp16", "--device=cuda"))
        launches.append(gpu.take().launches)
    assert [len(report["notes"]) for report in reports] == [0, 1]
    assert launches[0]["halfwise_scan"] and launches[0]["halfwise_compare"] and not launches[0]["histc"]
    assert launches[1]["histc"] and not launches[1]["halfwise_scan"]
    for first, second in zip(*(report["modules"] for report in reports), strict=True):
        assert first == pytest.approx(second)


@pytest.mark.cold
@pytest.mark.parametrize("python", [True, False])
def test_a_fresh_python_sees_the_gpu_if_it_is_meant_to(simulate, python):
    gpu = simulate(python=python)

    @gpu.python
    def _():
        if torch.cuda.is_available():
            torch.zeros(3, device="cuda")

    assert bool(gpu.take().launches) == python


def test_operators_refuse_what_cuda_refuses(simulate):
    @simulate(devices=2, failing=("convolution Half", "unable to find an engine")).python
    def _():
        from pytest import raises

        x = torch.ones(2, 2, device="cuda")
        for other in (x.cpu(), x.to("cuda:1"), torch.ones((), device="cuda:1")):
            with raises(RuntimeError, match="same device"):
                torch.add(x, other)
        with raises(RuntimeError, match="same device"):
            torch.ones(()).add_(x.sum())
        with raises(RuntimeError, match="same device"):
            torch.index_select(x, 0, torch.tensor([0]))
        with raises(RuntimeError, match="device"):
            x.cpu()[torch.tensor([0], device="cuda")]
        assert (x * torch.tensor(3.0))[torch.tensor([1])].tolist() == [[3, 3]]
        with raises(RuntimeError, match="expected scalar type Half but found Float"):
            nn.LayerNorm(2).cuda()(x.half())

        convolution = nn.Conv1d(2, 2, 1).cuda()
        assert convolution(x).is_cuda
        with raises(RuntimeError, match="unable to find an engine"):
            convolution.half()(x.half())


def test_launches_and_waits_are_counted_as_on_cuda(gpu):
    @gpu.python
    def _():
        tensors = [torch.ones(4).cuda() for _ in range(5)]
        torch._foreach_mul_(tensors, 2)
        x = tensors[0].view(2, 2).t()[0].unsqueeze(0).expand(3, 2)
        torch.empty_like(x)
        assert x.sum().item() == 12
        assert len(x[x > 0]) == 6
        assert tensors[4].tolist() == [2] * 4

    log = gpu.take()
    assert log.launches == {"_foreach_mul_": 1, "sum": 1, "_local_scalar_dense": 1, "gt": 1, "index": 1}
    assert [entry.name for entry in log.reads] == ["_local_scalar_dense", "index", "download"]
    assert [(entry.bytes, entry.blocking, entry.pinned) for entry in log.uploads] == [(16, True, False)] * 5


def test_each_device_has_its_own_memory(simulate):
    gpu = simulate(memory=[4096, 8192])

    @gpu.python
    def _():
        from pytest import raises

        x = torch.empty(1500, device="cuda:1")
        with raises(torch.OutOfMemoryError):
            x.to("cuda:0")
        assert [torch.cuda.memory_allocated(index) for index in range(torch.cuda.device_count())] == [0, 6000]
        del x
        assert torch.cuda.mem_get_info(1) == (2192, 8192)
        torch.cuda.empty_cache()
        assert torch.cuda.mem_get_info(1) == (8192, 8192)
        assert torch.cuda.max_memory_allocated(1) == 6000
        grown = torch.empty(0, device="cuda:0")
        torch.arange(10.0, out=grown)
        assert grown.tolist() == list(range(10)) and torch.cuda.memory_allocated(0) == 40

    log = gpu.take()
    assert (log.peak(0), log.peak(1), log.reserved(0), log.reserved(1)) == (40, 6000, 40, 0)


def test_a_model_can_be_copied_saved_and_compiled(simulate):
    @simulate(devices=2).python
    def _():
        import copy

        model, x = nn.Linear(4, 4).to("cuda:1"), torch.ones(4, device="cuda:1")
        torch.save(model, "model.pt")
        loaded = torch.load("model.pt", weights_only=False)
        for other in (copy.deepcopy(model), loaded, torch.compile(model, backend="eager")):
            assert other(x).equal(model(x))


def test_each_device_has_its_own_generator(simulate):
    @simulate(devices=2).python
    def _():
        torch.manual_seed(1)
        on_cpu, state = torch.get_rng_state(), torch.cuda.get_rng_state(0)
        ones = torch.ones(64, device="cuda")
        first, second = nn.functional.dropout(ones), nn.functional.dropout(ones)
        assert not first.equal(second)
        assert nn.functional.dropout(ones.to(1)).to(0).equal(first)
        torch.cuda.set_rng_state(state, 0)
        assert nn.functional.dropout(ones).equal(first)
        assert torch.get_rng_state().equal(on_cpu) and len(state) == 16
        own = [torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(5)) for _ in range(2)]
        assert own[0].equal(own[1])


def test_autograd_crosses_devices(simulate):
    gpu = simulate(devices=2)

    @gpu.python
    def _():
        first, second, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.rand(3, 4)
        wanted = torch.autograd.grad(second(first(x)).sum(), first.weight)[0]
        second.to(1)(first.to(0)(x.to(0)).to(1)).sum().backward()
        assert first.weight.grad.device.index == 0 and first.weight.grad.cpu().equal(wanted)

    log = gpu.take()
    assert [entry.device for entry in log.where(name="peer")] == [0, 1]
    assert [entry.device for entry in log.where(name="mm")] == [1, 1, 0]


def test_work_is_unfinished_until_the_host_waits(gpu):
    @gpu.python
    def _():
        x = torch.arange(4.0, device="cuda")
        early, event = x.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()
        late = x.to("cpu", non_blocking=True)
        assert early.is_pinned() and early.isnan().all() and not event.query()
        event.synchronize()
        assert early.tolist() == [0, 1, 2, 3] and event.query()
        assert late.isnan().all() and not torch.cuda.current_stream().query()
        x[0].item()
        assert late.equal(early) and torch.cuda.current_stream().query()
        assert torch.empty(4).copy_(x, non_blocking=True).equal(early)
        torch.cuda.current_stream().synchronize()

    log = gpu.take()
    assert [entry.name for entry in log.reads] == ["event", "_local_scalar_dense", "download", "stream"]
    assert [entry.pinned for entry in log.downloads] == [True, True, False]


def test_streams_that_wait_for_each_other_are_no_hazard(gpu):
    @gpu.python
    def _():
        side, staged = torch.cuda.Stream(), torch.ones(4).pin_memory()
        with torch.cuda.stream(side):
            x = staged.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        y = x * 2
        del x
        assert y.tolist() == [2] * 4
        staged.zero_()

    (upload,) = gpu.take().uploads
    assert upload.stream != 0 and upload.pinned and not upload.blocking


def test_races_are_caught(gpu):
    @gpu.python
    def _():
        from pytest import raises

        side, staged = torch.cuda.Stream(), torch.ones(4).pin_memory()
        with torch.cuda.stream(side):
            x = staged.to("cuda", non_blocking=True)
        with raises(RuntimeError, match="no event orders them"):
            x.neg()
        torch.cuda.current_stream().wait_stream(side)
        x.neg()
        del x
        staged.zero_()
        torch.cuda.synchronize()

    hazards = gpu.take(hazards=True).where(kind="hazard")
    assert [entry.name.split()[0] for entry in hazards] == ["race", "freed", "pinned"]


def test_fused_kernels_agree_with_the_cpu(gpu):
    @gpu.python
    def _():
        import copy

        def outcome(layer, x, call):
            x = x.clone().requires_grad_()
            y = call(layer, x)
            gradients = torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])
            return [tensor.cpu() for tensor in (y, *gradients)]

        def attend(layer, x):
            x = layer(x)[None]
            return nn.functional.scaled_dot_product_attention(x, x.cos(), x, x[0, 0, :, :5].detach())

        cases = [(kind(8, 6, 2), lambda layer, x: layer(x)[0]) for kind in (nn.LSTM, nn.GRU, nn.RNN)]
        for layer, call in [*cases, (nn.RMSNorm(8), nn.Module.__call__), (nn.Linear(8, 8), attend)]:
            x = torch.randn(3, 5, 8)
            got = outcome(copy.deepcopy(layer).cuda(), x.cuda(), call)
            torch.testing.assert_close(got, outcome(layer, x, call), atol=1e-4, rtol=1e-4)

        x = torch.randn(2, 3, 5, 8, device="cuda", dtype=torch.half, requires_grad=True)
        assert nn.functional.scaled_dot_product_attention(x, x, x).stride() == (120, 8, 24, 1)
        with torch.autocast("cuda"):
            y = x.softmax(-1)
        assert y.equal(x.float().softmax(-1))
        assert torch.autograd.grad(y[..., 0].sum(), x)[0].dtype == torch.half

    fused = {"_thnn_fused_lstm_cell", "_thnn_fused_gru_cell", "_scaled_dot_product_efficient_attention_backward"}
    assert fused <= set(gpu.take().launches)


def test_cudnn_refuses_the_gradient_of_a_recurrent_layer_in_eval_mode(gpu):
    @gpu.python
    def _():
        from pytest import raises

        layer, x = nn.LSTM(4, 4).cuda().eval(), torch.ones(2, 1, 4, device="cuda")
        with raises(RuntimeError, match="cudnn RNN backward can only be called in training mode"):
            layer(x)[0].sum().backward()
        torch.backends.cudnn.enabled = False
        layer(x)[0].sum().backward()
        assert layer.weight_ih_l0.grad.any()
