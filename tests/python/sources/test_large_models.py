"""Captures that leave their weights in the checkpoint, and what keeps a large model out of memory."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import halfwise
from driving import Lambda, answer, assert_bit_equal, complaint, convert, eager, found, run
from halfwise.base.tensors import digest
from halfwise.capturing.captures import write_capture
from halfwise.io.capture_reader import CaptureReader
from halfwise.io.origins import find_origin
from halfwise.live.stand_in import StandIn, StandingIn
from halfwise.live.workloads import Workload
from halfwise.recording.passes import Conditions, Recorder
from halfwise.runtime import Plan
from halfwise.sources.loading import load_source
from halfwise.sources.request import Request

transformers = pytest.importorskip("transformers")

SMALL = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_llama(folder):
    """Saves a Llama in shards, with a tied head and a buffer that no checkpoint holds. Returns its state dict."""
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, tie_word_embeddings=True))
    model.bfloat16().save_pretrained(folder, max_shard_size="3KB")
    return model.state_dict()


def capture_linked(workload):
    write_capture(workload, Path("model.pt2"), False, False, True, lambda fraction, stage: None)


def stored_weight_bytes(capture):
    with zipfile.ZipFile(capture) as archive:
        return sum(entry.file_size for entry in archive.infolist() if "/weights/weight_" in entry.filename)


def rewrite_links(edit):
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile("edited.pt2", "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, json.dumps(edit(json.loads(content))) if name.endswith("links.json") else content)


def test_a_folder_is_run_verified_and_exported_from_its_own_shards():
    state = save_llama("llama")
    report = answer("run", "llama", "--device=cpu", "--set=*.mlp=fp16", "--verify", status=0)
    assert report["verified"]
    [cached] = Path("cache").rglob("*.pt2")
    assert stored_weight_bytes(cached) == 0

    convert("llama", {"type:LlamaMLP": "fp32"}, "wide.safetensors")
    wanted = {name: x.float() if ".mlp." in name else x for name, x in state.items() if name != "lm_head.weight"}
    assert_bit_equal(load_file("wide.safetensors"), wanted)


def test_a_capture_holds_its_weights_unless_it_is_asked_to_link_them():
    state = save_llama("llama")
    assert answer("capture", "llama", "-o", "whole.pt2", status=0)["linked_files"] == []
    assert_bit_equal({name: x.data for name, x in torch.export.load("whole.pt2").state_dict.items()}, dict(state))

    linked = answer("capture", "llama", "-o", "model.pt2", "--link-weights", status=0)["linked_files"]
    assert sorted(linked) == sorted(str(path.resolve()) for path in Path("llama").glob("*.safetensors"))
    with pytest.raises(RuntimeError):  # and not zeros in their place
        torch.export.load("model.pt2")
    outputs = run({"*": "fp16"})[1]
    shutil.rmtree("llama")
    assert "moved or gone" in complaint("run", "model.pt2")
    shutil.copy("whole.pt2", "model.pt2")
    assert_bit_equal(run({"*": "fp16"})[1], outputs)


def test_weights_that_loading_drops_or_widens_stay_in_the_checkpoint():
    config = transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained("gpt2")
    stored = {**model.transformer.state_dict(), "h.0.attn.bias": torch.rand(1, 1, 4, 4)}  # which the model drops
    stored["wpe.weight"] = stored["wpe.weight"].half()  # which it widens, and then gets back
    save_file(stored, "gpt2/model.safetensors", {"format": "pt"})
    workload = load_source(Request("gpt2"), train=False)
    capture_linked(workload)
    assert stored_weight_bytes("model.pt2") == 0

    with torch.no_grad():
        wanted = workload.subject.model(**workload.batches[0].kwargs).logits
    torch.testing.assert_close(run({})[1][1], wanted)
    convert("model.pt2", {"*": "fp64"}, "wide")
    assert_bit_equal(load_file("wide/model.safetensors"), {key: x.double() for key, x in stored.items()})


def linked_model(checkpoint):
    """Two layers, from a checkpoint under other keys."""
    model = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 2))
    save_file(model.state_dict(prefix="net."), checkpoint)
    workload = Workload.of(model, torch.ones(2, 3))
    workload.origin = find_origin(model, Path(), load_file(checkpoint))
    capture_linked(workload)
    return model


def test_a_capture_refuses_a_checkpoint_that_has_changed_and_links_that_leave_it():
    linked_model("weights.safetensors")
    size = Path("weights.safetensors").stat().st_size
    for place in ([0, size - 1, 2], [0, 2**64 - 1, 2], [1, 0, 0], [0, 0, 1], "x"):
        rewrite_links(lambda links, place=place: links | {"entries": dict.fromkeys(links["entries"], place)})
        assert "damaged" in complaint("inspect", "edited.pt2")

    save_file({key: x + 1 for key, x in load_file("weights.safetensors").items()}, "weights.safetensors")
    for words in (["run"], ["inspect"], ["convert", "--set=*=fp16", "-o", "out.safetensors"]):
        assert "weights.safetensors, which has changed" in complaint(*words, "model.pt2")
    with pytest.raises(halfwise.HalfwiseError, match="which has changed"):
        CaptureReader(Path("model.pt2"))


def test_other_weights_stay_in_their_own_checkpoint():
    model = linked_model("weights.safetensors")
    trained = {name: torch.randn_like(x) for name, x in model.state_dict().items()}
    trained["1.bias"] = trained["1.bias"].half()
    save_file(trained, "trained.safetensors")
    model.load_state_dict(trained)
    assert_bit_equal(run({}, "--weights", "trained.safetensors")[1], eager(model, torch.ones(2, 3)))
    [cached] = Path("cache").rglob("*.pt2")
    assert stored_weight_bytes(cached) == model[1].bias.nbytes


@pytest.mark.parametrize("seed", range(4))
def test_both_readers_find_the_models_own_values_whatever_loading_did(seed):
    chance = random.Random(seed)
    dtypes = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8]
    shapes = [[chance.randint(0, 5) for _ in range(chance.randint(0, 3))] for _ in range(24)]
    stored = {f"k{i}": (torch.randn(shape) * 30).to(chance.choice(dtypes)) for i, shape in enumerate(shapes)}
    path = Path("weights.safetensors" if seed % 2 else "weights.bin")
    if seed % 2:
        save_file(stored, path)
    else:  # which keeps strides and offsets
        torch.save({key: x.mT if x.dim() > 1 else x[1:] if x.dim() else x for key, x in stored.items()}, path)

    def read():
        return load_file(path) if seed % 2 else torch.load(path, mmap=True)

    loaders = [lambda x: x, lambda x: x, torch.clone, lambda x: x.add_(1), torch.Tensor.double, torch.Tensor.contiguous]
    model = Lambda(lambda self, x: x + 1)
    for key, tensor in read().items():
        values = chance.choice(loaders)(tensor)
        values = nn.Parameter(values) if values.is_floating_point() else nn.Buffer(values)
        for name in [key, f"{key}_renamed", f"{key}_tied"][chance.randint(0, 1) :][: chance.randint(1, 2)]:
            setattr(model, name, values)
    workload = Workload.of(model, torch.ones(1))
    workload.origin = find_origin(model, Path(), read())
    capture_linked(workload)

    wanted = dict(model.state_dict())
    with CaptureReader(Path("model.pt2")) as reader:
        assert reader.links and stored_weight_bytes("model.pt2")
        assert_bit_equal({name: reader.weight(name) for name in wanted}, wanted)
    exported = load_file(convert("model.pt2", {"*": "fp64"}, "out.safetensors")["output"])
    for key, name in workload.origin.names.items():
        assert_bit_equal(exported[key].double(), wanted[name].double())


def test_large_weights_are_streamed_into_a_file_that_pytorch_loads():
    model = nn.Sequential(nn.Linear(600, 600), nn.Linear(600, 600), nn.Linear(600, 500))
    model[1].weight = model[0].weight
    model[2].weight = nn.Parameter(torch.randn(601, 500)[1:].T, requires_grad=False)
    x = torch.randn(2, 600)
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    assert stored_weight_bytes("model.pt2") == sum(parameter.nbytes for parameter in model.parameters())
    convert("model.pt2", {}, "exported.pt2")
    for path in ("model.pt2", "exported.pt2"):
        program = torch.export.load(path)
        assert_bit_equal(eager(program.module(), x), eager(model, x))
        assert [program.state_dict[f"{i}.weight"].requires_grad for i in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    ("code", "is_dry"),
    [
        (lambda self, x: self.layer(x) * (1 if x.sum() > 0 else 2), True),
        (lambda self, x: y if (y := self.layer(x)).sum() > 0 else -y, False),
    ],
)
def test_a_pass_skips_large_products_unless_a_branch_needs_them(code, is_dry):
    model = Lambda(code, layer=nn.Linear(1024, 512).bfloat16())
    nn.init.uniform_(model.layer.weight)
    batches = [torch.ones(1, 1024).bfloat16(), -torch.ones(1, 1024).bfloat16()]
    workload = Workload.of(model, batches)
    dry, real = (
        Recorder(workload.subject, Conditions(needs_outputs=x)).record(workload.batches[1]) for x in (False, True)
    )
    assert (dry.digests is None, dry.graph.nodes) == (is_dry, real.graph.nodes)

    halfwise.capture(model, batches, "model.pt2", autocast=False)
    report, outputs = run({}, "--exact")
    assert "path_changed" not in [kind for _, kind, _ in found(report)]
    assert_bit_equal(outputs, eager(model, batches[0]))
    with CaptureReader(Path("model.pt2")) as reader:
        assert [batch["form"] for batch in reader.manifest["batches"]] == [0, 1]


def test_a_large_half_product_is_computed_in_fp32_and_rounded_once():
    # Sums of small integers are exact in fp32, in any order.
    weight, bias, x = (torch.randint(-9, 9, shape).bfloat16() for shape in ((4200, 1024), (4200,), (2, 3, 1024)))
    weight, wanted = nn.Parameter(weight), functional.linear(x.float(), weight.float(), bias.float()).bfloat16()
    with torch.no_grad(), StandingIn(StandIn(on_cpu=True, cuda_autocast=True)):
        assert_bit_equal(functional.linear(x, weight, bias=bias), wanted)
        assert_bit_equal(torch.addmm(bias, x[0], nn.Parameter(weight.T)), wanted[0])
        with pytest.raises(RuntimeError, match="dtype"):
            functional.linear(x.half(), weight)


def is_in_file(tensor):
    return tensor.untyped_storage().filename is not None


def test_past_the_budget_a_pass_holds_one_converted_weight_at_a_time(monkeypatch):
    model = nn.Sequential(*(nn.Linear(200, 200) for _ in range(3)))
    workload, conditions = (
        Workload.of(model, torch.randn(2, 200)),
        Conditions(Plan([("*", torch.float64)]), needs_outputs=True),
    )
    digests, strides = [], []
    model[2].register_forward_pre_hook(lambda *_: strides.append([layer.weight.stride(0) for layer in model]))
    for budget in ("1 GB", "0.5 MB"):
        monkeypatch.setenv("HALFWISE_MEMORY", budget)
        digests.append(Recorder(workload.subject, conditions).record(workload.batches[0]).digests)
    assert strides == [[200, 200, 0], [0, 0, 0]]  # a weight with no values has strides of 0
    assert digests[0] == digests[1] and model[0].weight.dtype == torch.float32


def test_experts_that_loading_joins_lie_in_files_and_go_into_the_capture(monkeypatch):
    monkeypatch.setenv("HALFWISE_MEMORY", "0")
    config = transformers.MixtralConfig(**SMALL | {"intermediate_size": 512}, num_key_value_heads=2)
    model = transformers.MixtralForCausalLM(config)
    model.save_pretrained("mixtral")
    workload = load_source(Request("mixtral"), train=False)
    joined = [*workload.subject.model.model.layers[0].mlp.experts.parameters()]
    assert joined and all(map(is_in_file, joined))
    capture_linked(workload)
    assert stored_weight_bytes("model.pt2") == sum(x.nbytes for x in joined)
    with CaptureReader(Path("model.pt2")) as reader:
        assert_bit_equal({name: reader.weight(name) for name in reader.weight_names()}, dict(model.state_dict()))


def test_the_cache_captures_again_when_a_checkpoint_has_gone():
    linked_model("weights.safetensors")
    shutil.copy("weights.safetensors", "blob")
    Path("other.safetensors").symlink_to("blob")
    outputs = run({}, "--weights", "other.safetensors")[1]
    Path("blob").rename("moved")  # the name that the user gives stays, and so do its size and its time
    Path("other.safetensors").unlink()
    Path("other.safetensors").symlink_to("moved")
    assert_bit_equal(run({}, "--weights", "other.safetensors")[1], outputs)
    assert len([*Path("cache").rglob("*.pt2")]) == 1


def test_a_pass_converts_only_the_rows_of_an_embedding_that_it_reads():
    model, tokens = nn.Sequential(nn.Embedding(2000, 16)), torch.tensor([[3, 1999, 3]])
    workload, strides = Workload.of(model, tokens), []
    model[0].register_forward_hook(lambda table, *_: strides.append(table.weight.stride(0)))
    recorder = Recorder(workload.subject, Conditions(Plan([("*", torch.float16)]), needs_outputs=True))
    assert recorder.record(workload.batches[0]).digests == [digest(model[0].weight[tokens].half())]
    assert strides == [0]
