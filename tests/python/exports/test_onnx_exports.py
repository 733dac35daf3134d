"""An .onnx export has the plan's dtypes and casts, and refuses what it does not hold for."""

import os
from pathlib import Path

import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
import transformers as hf
from safetensors.torch import save_file
from torch import nn

import halfwise
from driving import HALF, Lambda, answer, complaint, convert
from halfwise.errors import HalfwiseError
from halfwise.export import onnx_files

SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(4, 2)

    def forward(self, picture, gain):
        return {"scores": self.head(self.norm(self.conv(picture)).relu().mean((2, 3))) * gain, "gain": gain}

def build():
    return Net().eval(), [(torch.randn(2, 3, 8, 8), torch.rand(2, 1)), (torch.randn(3, 3, 6, 9), torch.rand(3, 1))]
"""


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return [torch.as_tensor(x) for x in session.run(None, {name: x.numpy() for name, x in inputs.items()})]


@pytest.mark.parametrize(("half", "kind"), [("fp16", onnx.TensorProto.FLOAT16), ("bf16", onnx.TensorProto.BFLOAT16)])
def test_names_dtypes_and_free_sizes_and_nothing_of_this_machine(half, kind):
    Path("net.py").write_text(SOURCE)
    report = convert("net.py:build", {"*": half, "head": "fp32"}, "out.onnx", "--verify", "--device=cpu")
    assert report["verified"], report["notes"]
    assert any("structure only" in note for note in report["notes"])
    onnx.checker.check_model("out.onnx", full_check=True)
    graph = onnx.load("out.onnx").graph
    weights = {tensor.name: tensor.data_type for tensor in graph.initializer}
    assert weights["conv.weight"] == weights["norm.running_var"] == kind
    assert weights["head.weight"] == onnx.TensorProto.FLOAT
    sizes = {x.name: [axis.dim_param or axis.dim_value for axis in x.type.tensor_type.shape.dim] for x in graph.input}
    assert sizes["picture"] == ["batch", 3, "picture_2", "picture_3"]
    assert [[*sizes], [x.name for x in graph.output]] == [["picture", "gain"], ["scores", "gain_out"]]
    content = Path("out.onnx").read_bytes()
    assert not any(os.fsencode(folder) in content for folder in (Path.cwd(), Path(torch.__file__).parent))


def test_a_library_model_takes_no_labels_and_other_lengths():
    config = hf.LlamaConfig(
        hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2, vocab_size=20
    )
    (model := hf.LlamaForCausalLM(config).eval()).save_pretrained("in")
    save_file({"input_ids": torch.randint(20, (2, 6))}, "ids.safetensors")
    assert convert("in", HALF, "out.onnx", "--inputs=ids.safetensors", "--verify", "--device=cpu")["verified"]
    ids = torch.randint(20, (3, 9))
    [logits] = run("out.onnx", input_ids=ids)
    torch.testing.assert_close(logits.float(), model(ids).logits, rtol=0, atol=2e-3)


def test_inputs_that_take_another_branch_or_size_are_refused():
    def forward(self, x):
        y = self.layer(x) if x.sum() > 0 else -x
        return y[:, ::2] if x.shape[1] % 2 == 0 else y

    model, x = Lambda(forward, layer=nn.Linear(3, 3)), torch.rand(2, 4, 3)
    halfwise.capture(model, x, "model.pt2", autocast=False)
    assert convert("model.pt2", {}, "out.onnx")["verified"] is None
    other = torch.rand(3, 6, 3)
    torch.testing.assert_close(run("out.onnx", x=other), [model(other)])
    for refused in (-x, torch.rand(2, 5, 3)):
        with pytest.raises(Exception, match="another_branch_or_size"):
            run("out.onnx", x=refused)


def test_autocast_becomes_casts():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2)), torch.randn(2, 4)
    halfwise.capture(model, x, "model.pt2")
    convert("model.pt2", {}, "out.onnx", "--autocast=fp16")
    assert {x.data_type for x in onnx.load("out.onnx").graph.initializer} == {onnx.TensorProto.FLOAT}
    torch.testing.assert_close(run("out.onnx", input=x), [model(x).half()], rtol=0, atol=5e-3)


def test_an_overflow_that_onnx_runtime_hides_is_no_agreement():
    Path("net.py").write_text(SOURCE.replace("* gain,", "* gain + ((gain + 1) * 300).square().sqrt(),"))
    report = answer("convert", "net.py:build", "--set=*=fp16", "-o", "out.onnx", "--verify", "--device=cpu", status=1)
    assert report["verified"] is False and Path("out.onnx").exists()
    assert any("inf or NaN" in note for note in report["notes"])


def test_large_weights_go_beside_the_graph_and_replace_only_their_own(monkeypatch):
    def write(weight):
        value = ir.val(
            "w", const_value=ir.tensor(weight.numpy(), name="w"), dtype=ir.DataType.FLOAT, shape=weight.shape
        )
        node = ir.node("Neg", [value], outputs=[ir.val("y", ir.DataType.FLOAT, weight.shape)])
        graph = ir.Graph([], node.outputs, nodes=[node], initializers=[value], opset_imports={"": 20}, name="g")
        onnx_files.write_model(ir.Model(graph, ir_version=10), Path("out.onnx"))
        torch.testing.assert_close(run("out.onnx"), [-weight])

    monkeypatch.setattr(onnx_files, "MOST_BYTES_WITHIN", 4000)
    Path("out.onnx.data").write_text("the weights of a model that has been renamed")
    with pytest.raises(HalfwiseError, match="another model may need"):
        write(torch.randn(2000))
    os.remove("out.onnx.data")
    for count in (2000, 3000):
        write(torch.randn(count))
        assert os.path.getsize("out.onnx.data") == 4 * count
    write(torch.randn(500))
    assert not os.path.exists("out.onnx.data")


def test_weights_alone_are_refused():
    save_file({"weight": torch.ones(2)}, "in.safetensors")
    assert "has weights only" in complaint("convert", "in.safetensors", "-o", "out.onnx")
