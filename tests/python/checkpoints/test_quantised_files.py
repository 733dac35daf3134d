"""GGUF, ONNX and compressed-tensors, against the values that their own libraries give."""

import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.format import infer_module_format
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.torch import load_file, save_file
from torch import nn

import halfwise
from driving import answer, assert_bit_equal, command, complaint, convert, eager, listed, run


@pytest.fixture
def chance():
    return np.random.default_rng(0)


def assert_values(path, wanted):
    """Checks that the checkpoint has exactly these values, whatever else it holds."""
    save_file({name: torch.as_tensor(x).contiguous().clone() for name, x in wanted.items()}, "wanted.safetensors")
    result = answer("diff", "wanted.safetensors", path, status=0)
    assert {tensor["name"]: tensor["changed"] for tensor in result["tensors"]} == dict.fromkeys(wanted, 0)


def dtypes_in(path):
    return {name: tensor["dtype"] for name, tensor in listed(path).items()}


def notes_on(path):
    return " ".join(answer("inspect", path, status=0)["notes"])


def random_blocks(chance, name, rows, width):
    kind = gguf.GGMLQuantizationType[name.upper()]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    return chance.integers(0, 256, (rows, width // values * size), dtype=np.uint8), kind


def write_gguf(path, tensors, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "bc"])
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("alignment", [None, 256])
def test_any_bytes_are_decoded_as_the_gguf_package_does(chance, alignment):
    names = ["bf16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
    names += ["iq4_nl", "iq4_xs", "tq1_0", "tq2_0", "mxfp4", "nvfp4"]
    tensors = {name: random_blocks(chance, name, 1100 if name == "q6_k" else 9, 1024) for name in names}
    tensors["nvfp4"][0].reshape(-1, 36)[:, :4] &= 0x7F  # its scales have no sign
    with np.errstate(all="ignore"):
        wanted = {name: gguf.dequantize(*blocks) for name, blocks in tensors.items()}
    for dtype in (np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64):
        name = dtype.__name__.replace("float", "fp")
        wanted[name] = (chance.normal(size=(2, 3, 5)) * 30).astype(dtype)
        tensors[name] = wanted[name], None
    write_gguf("a.gguf", tensors, alignment)
    assert_values("a.gguf", wanted)
    assert dtypes_in("a.gguf") == {name: name for name in wanted}
    assert {name: x["bytes"] for name, x in listed("a.gguf").items()} == {n: x.nbytes for n, (x, _) in tensors.items()}


def test_codebook_types_are_listed_and_left_out(chance):
    names = ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "q8_0"]
    tensors = {name: random_blocks(chance, name, 2, 256) for name in names}
    write_gguf("a.gguf", tensors)
    for name, tensor in listed("a.gguf", "--stats").items():
        assert (tensor["dtype"], tensor["shape"], tensor["bytes"]) == (name, [2, 256], tensors[name][0].nbytes)
        assert (tensor["stats"] is None) == (name != "q8_0")
    assert "leave out 7 tensors" in notes_on("a.gguf")
    result = answer("diff", "a.gguf", "a.gguf", status=0)
    assert (len(result["tensors"]), len(result["not_compared"])) == (1, 7)
    assert "cannot decode" in complaint("convert", "a.gguf", "--set=*=bf16", "-o", "out.safetensors")
    assert not Path("out.safetensors").exists()


def test_a_split_model_opens_from_any_part_and_from_its_folder():
    wanted = {f"blk.{i}.weight": np.full(4, i, np.float32) for i in range(5)}
    Path("split").mkdir()
    write_gguf("split/a.gguf", {name: (x, None) for name, x in wanted.items()}, split_max_tensors=2)
    for path in ("split", "split/a-00001-of-00003.gguf", "split/a-00003-of-00003.gguf"):
        assert_values(path, wanted)
    Path("split/a-00002-of-00003.gguf").rename("alone.gguf")
    assert "a-00002-of-00003.gguf is missing" in complaint("inspect", "split")
    assert "only part 2 of 3" in notes_on("alone.gguf")


def test_gguf_is_exported_and_loaded_dequantised():
    model, x, kind = nn.Linear(32, 2, bias=False), torch.randn(4, 32), gguf.GGMLQuantizationType.Q4_0
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    blocks = gguf.quantize(torch.randn(2, 32).numpy(), kind)
    write_gguf("a.gguf", {"weight": (blocks, kind)})
    model.weight.data = torch.tensor(gguf.dequantize(blocks, kind))
    assert_bit_equal(run({}, "--exact", "--weights", "a.gguf")[1], eager(model, x))
    assert "written dequantised" in command("convert", "a.gguf", "--set=*=fp32", "-o", "out.safetensors").stdout
    assert_bit_equal(load_file("out.safetensors"), dict(model.state_dict()))
    assert "does not write .gguf" in complaint("convert", "out.safetensors", "--set=*=fp16", "-o", "b.gguf")


def onnx_model(nodes, tensors, outputs=(), inputs=(), opset=21):
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def onnx_tensor(name, kind, values, raw=True):
    values = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind)))
    if raw:
        return numpy_helper.from_array(values, name)
    return helper.make_tensor(name, getattr(TensorProto, kind), values.shape, values)


@pytest.mark.parametrize("storage", ["raw", "typed", "one file", "many files"])
def test_initialisers_of_every_type(chance, storage):
    signed = [f"INT{2**i}" for i in range(1, 7)] + [f"FLOAT8{x}" for x in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")]
    signed += ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "FLOAT4E2M1"]
    others = [f"UINT{2**i}" for i in range(1, 7)] + ["BOOL"]
    tensors = [
        onnx_tensor(kind, kind, chance.uniform(0, 3.9, (3, 7)) - 2 * (kind in signed), storage != "typed")
        for kind in signed + others
    ]
    wanted = {tensor.name: numpy_helper.to_array(tensor).astype(np.float64) for tensor in tensors}
    outside = {"save_as_external_data": "file" in storage, "all_tensors_to_one_file": storage == "one file"}
    onnx.save(onnx_model([], tensors), "a.onnx", size_threshold=0, **outside)
    assert_values("a.onnx", wanted)
    assert [listed("a.onnx")["INT4"][key] for key in ("dtype", "shape", "bytes")] == ["int4", [3, 7], 11]


def test_external_data_may_be_linked_only_as_in_the_hubs_cache():
    blobs, snapshot = Path("blobs"), Path("snapshot")
    blobs.mkdir(), snapshot.mkdir()
    model = onnx_model([], [onnx_tensor("w", "FLOAT", np.ones(8), True)])
    onnx.save(model, blobs / "a.onnx", save_as_external_data=True, size_threshold=0, location="data")
    for name in ("a.onnx", "data"):
        (snapshot / name).symlink_to(f"../blobs/{name}")
    assert_values("snapshot/a.onnx", {"w": np.ones(8)})
    (blobs / "a.onnx").replace(snapshot / "a.onnx")
    assert "links out of the model's folder" in complaint("inspect", "snapshot/a.onnx")


def test_dequantize_linear_in_any_layout(chance):
    ranges = {"INT8": 127, "UINT8": 255, "INT4": 7, "UINT4": 15, "INT2": 1, "INT32": 10**8, "FLOAT8E4M3FN": 400}
    tensors, nodes, names = [], [], [f"w{i}" for i in range(100)]
    for name in names:
        shape, kind = chance.integers(2, 9, chance.integers(1, 5)).tolist(), chance.choice([*ranges, "FLOAT4E2M1"])
        axis, block, most = (
            int(chance.integers(-len(shape), len(shape))),
            int(chance.integers(2, 5)),
            ranges.get(kind, 6),
        )
        blocked = [*shape]
        blocked[axis] = -(-shape[axis] // block)
        layouts = [([], {}), ([shape[axis]], {"axis": axis}), (blocked, {"axis": axis, "block_size": block})]
        scales, layout = layouts[chance.integers(3)]
        least = 0 if kind.startswith("U") else -most
        parts = [
            onnx_tensor(name, kind, chance.uniform(least, most, shape), chance.random() < 0.5),
            onnx_tensor(f"{name}.s", chance.choice(["FLOAT", "FLOAT16"]), chance.uniform(1e-5, 1e-4, scales)),
            onnx_tensor(f"{name}.z", kind, chance.uniform(least, most, scales)),
        ][: 2 if "FLOAT" in kind or kind == "INT32" else chance.integers(2, 4)]
        tensors += parts
        nodes.append(helper.make_node("DequantizeLinear", [x.name for x in parts], [f"{name}.out"], **layout))
    model = onnx_model(nodes, tensors, [f"{name}.out" for name in names], opset=25)
    onnx.save(model, "a.onnx")
    assert_values("a.onnx", dict(zip(names, ReferenceEvaluator(model).run(None, {}), strict=True)))


def test_subgraphs_and_constants():
    def branch(scale):
        nodes = [helper.make_node("DequantizeLinear", ["w", "s"], ["out"])]
        own = [onnx_tensor("w", "INT8", [1, 2]), onnx_tensor("s", "FLOAT", scale)]
        return onnx_model([*nodes, helper.make_node("DequantizeLinear", ["shared", "s"], ["other"])], own).graph

    nodes = [
        helper.make_node("Constant", [], ["conv.w"], value=onnx_tensor("", "FLOAT", np.ones((2, 4)))),
        helper.make_node("Constant", [], ["axes"], value=onnx_tensor("", "INT64", np.ones(8))),
        helper.make_node("Constant", [], ["half"], value=onnx_tensor("", "FLOAT", 0.5)),
        helper.make_node("DequantizeLinear", ["outer", "half"], ["x"]),
        helper.make_node("If", ["c"], ["y"], else_branch=branch(2), then_branch=branch(3)),
    ]
    text = helper.make_tensor("words", TensorProto.STRING, [1], [b"a"])
    onnx.save(
        onnx_model(nodes, [onnx_tensor("outer", "INT8", [4]), onnx_tensor("shared", "INT8", [5]), text]), "a.onnx"
    )
    assert_values("a.onnx", {"conv.w": np.ones((2, 4)), "outer": [2], "w": [2, 4], "w#2": [3, 6], "shared": [5]})
    assert "axes" not in listed("a.onnx")
    assert "passed over: words" in notes_on("a.onnx") and "scales them: shared" in notes_on("a.onnx")


@pytest.mark.parametrize("way", ["dynamic", "per channel", "fused", "QDQ", "QOperator"])
def test_onnx_runtimes_quantiser_against_its_original(chance, way):
    from onnxruntime import quantization

    shapes = {"table": (9, 16), "matrix": (16, 16), "kernel": (3, 4, 2)}
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["a"]),
        helper.make_node("Tanh", ["a"], ["t"]),
        helper.make_node("MatMul", ["t" if way == "fused" else "a", "matrix"], ["b"]),  # or two scales become one
        helper.make_node("Conv", ["b", "kernel", "bias"], ["c"]),
    ]
    tensors = [onnx_tensor(name, "FLOAT", chance.normal(size=shape)) for name, shape in shapes.items()]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [1, 4])
    model = onnx_model(nodes, [*tensors, onnx_tensor("bias", "FLOAT", [1, 2, 3])], inputs=[ids])
    model.graph.output.append(helper.make_tensor_value_info("c", TensorProto.FLOAT, [1, 3, 15]))
    onnx.save(model, "a.onnx")
    if way.startswith("Q"):
        batches = iter([{"ids": np.arange(4)[None]}])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        quantization.quantize_static("a.onnx", "b.onnx", reader, quantization.QuantFormat[way], per_channel=True)
    else:
        weights = quantization.QuantType.QUInt8
        quantization.quantize_dynamic("a.onnx", "b.onnx", per_channel=way != "dynamic", weight_type=weights)
    if way == "fused":
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = "b.onnx"
        onnxruntime.InferenceSession(Path("b.onnx").read_bytes(), options)
    errors = {tensor["name"]: tensor["error"] for tensor in answer("diff", "a.onnx", "b.onnx", status=0)["tensors"]}
    assert errors.keys() >= shapes.keys() and max(errors.values()) < 0.02, errors


def test_halfwises_own_export_opens():
    halfwise.capture(nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3)), torch.arange(4), "model.pt2", autocast=False)
    convert("model.pt2", {"*": "fp16"}, "model.onnx")
    tensors = answer("diff", "model.pt2", "model.onnx", status=0)["tensors"]
    assert tensors and all(x["dtypes"] == ["fp32", "fp16"] and 0 < x["error"] < 1e-3 for x in tensors)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_blocks_of_onnx_runtime_have_the_values_that_it_computes_with(chance, bits, zeros):
    width, rows, blocks = 40, 7, 3

    def node(op, name, codes, before, after, **attributes):
        parts = [
            onnx_tensor(name, "UINT8", chance.integers(0, 256, codes)),
            onnx_tensor(f"{name}.s", "FLOAT", 2.0 ** chance.integers(-4, 4, (rows, blocks))),
            onnx_tensor(f"{name}.z", "UINT8", chance.integers(0, 256, (rows, -(-blocks * bits // 8)))),
        ][: 2 + zeros]
        inputs = [*before, name, *after, *(part.name for part in parts[1:])]
        options = {"domain": "com.microsoft", "bits": bits, "block_size": 16, **attributes}
        return helper.make_node(op, inputs, [f"{name}.out"], **options), parts

    product, first = node("MatMulNBits", "matrix", (rows, blocks, 2 * bits), ["x"], [], K=width, N=rows)
    lookup, second = node("GatherBlockQuantized", "table", (rows, blocks * 2 * bits), [], ["ids"])
    given = [onnx_tensor("x", "FLOAT", np.eye(width)), onnx_tensor("ids", "INT64", np.arange(rows))]
    onnx.save(onnx_model([product, lookup], first + second + given, ["matrix.out", "table.out"]), "a.onnx")
    assert_values(
        "a.onnx", dict(zip(["matrix", "table"], onnxruntime.InferenceSession("a.onnx").run(None, {}), strict=True))
    )
    assert dtypes_in("a.onnx")["matrix"] == f"uint{bits}"


GROUPS = {"strategy": "group", "group_size": 32}
MX = {"type": "float", "scale_dtype": torch.uint8, **GROUPS}
SCHEMES = {
    "int4_g32": {"num_bits": 4, **GROUPS},
    "int3_g32_asym": {"num_bits": 3, "symmetric": False, **GROUPS},
    "int7_channel_asym": {"num_bits": 7, "symmetric": False, "strategy": "channel"},
    "int8_channel": {"strategy": "channel"},
    "int8_tensor": {"strategy": "tensor"},
    "int8_tensor_asym": {"strategy": "tensor", "symmetric": False},
    "fp8_tensor": {"type": "float", "strategy": "tensor"},
    "fp8_channel": {"type": "float", "strategy": "channel"},
    "fp8_g32": {"type": "float", **GROUPS},
    "fp8_block": {"type": "float", "strategy": "block", "block_structure": [128, 128]},
    "fp8_block16x64": {"type": "float", "strategy": "block", "block_structure": [16, 64]},
    "mxfp8": MX,
    "mxfp4": MX | {"num_bits": 4},
    "nvfp4": MX | {"num_bits": 4, "strategy": "tensor_group", "group_size": 16, "scale_dtype": torch.float8_e4m3fn},
}


class Folder:
    """A compressed-tensors folder, whose layers the library packs and unpacks."""

    def __init__(self):
        self.tensors, self.weights, self.groups = {}, {}, {}

    def add(self, path, name, targets=None, dtype=torch.bfloat16, inputs=None):
        scheme = QuantizationScheme(targets=targets or [path], weights=SCHEMES[name], input_activations=inputs)
        scheme.format = infer_module_format(nn.Linear, scheme)
        weight, args = (torch.randn(133, 160) + torch.randn(133, 1)).to(dtype), scheme.weights
        rows, width = args.block_structure or (133 if args.strategy == "tensor" else 1, args.group_size or 160)
        ranges = [[torch.stack(block.aminmax()) for block in band.split(width, 1)] for band in weight.split(rows)]
        least, most = torch.stack([torch.stack(band) for band in ranges]).unbind(-1)
        overall = {"weight_global_scale": generate_gparam(*weight.aminmax())} if name == "nvfp4" else {}
        scale, zero = calculate_qparams(least, most, args, *overall.values())
        compressor = BaseCompressor.get_value_from_registry(scheme.format.value)
        parts = compressor.compress(
            {"weight": weight, "weight_scale": scale, "weight_zero_point": zero} | overall, scheme
        )
        self.tensors |= {f"{path}.{key}": x.contiguous() for key, x in parts.items()}
        self.weights[f"{path}.weight"] = compressor.decompress(parts, scheme)["weight"]
        self.groups[f"group_{len(self.groups)}"] = scheme.model_dump(mode="json")

    def save(self, shards=1, **settings):
        shutil.rmtree("model", ignore_errors=True)
        Path("model").mkdir()
        config = {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": self.groups}
        Path("model/config.json").write_text(json.dumps({"quantization_config": config | settings, "limit": np.inf}))
        files = [f"model-0000{i + 1}-of-0000{shards}.safetensors" for i in range(shards)]
        places = {key: files[i % shards] if shards > 1 else "model.safetensors" for i, key in enumerate(self.tensors)}
        for file in set(places.values()):
            save_file({key: x for key, x in self.tensors.items() if places[key] == file}, f"model/{file}")
        if shards > 1:
            Path("model/model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_every_scheme_has_the_values_that_the_library_unpacks(dtype):
    folder = Folder()
    for name in SCHEMES:
        folder.add(name, name, dtype=dtype)
    for name in ("int8_channel", "int8_tensor_asym"):  # with 8-bit inputs, the library packs nothing
        folder.add(f"{name}.plain", name, dtype=dtype, inputs={"strategy": "tensor"})
        folder.tensors[f"{name}.plain.input_scale"] = torch.ones(1, dtype=dtype)
    folder.save(shards=3)
    assert_values("model", folder.weights)
    assert dtypes_in("model/model.safetensors.index.json") == {key: key.partition(".")[0] for key in folder.weights}
    assert answer("inspect", "model")["bytes"] == sum(x.nbytes for x in folder.tensors.values())


def test_targets_go_by_name_then_pattern_then_class():
    folder = Folder()
    folder.add("attn.q", "int8_channel", ["Linear"])
    folder.add("embed_tokens", "int3_g32_asym", ["Embedding"])
    folder.add("mlp.10.up", "int4_g32", [r"re:(?!attn)\w+\.\d+\."])
    folder.add("mlp.11.up", "fp8_channel")
    folder.add("renamed", "nvfp4", ["another.name"])
    folder.add("head", "int8_channel", ["Linear"])
    folder.tensors["attn.k_scale"] = torch.ones(1)
    folder.save(ignore=["re:he"])
    del folder.weights["head.weight"]
    assert_values("model/model.safetensors", folder.weights)
    assert dtypes_in("model")["head.weight_packed"] == "int32" and "can decode: head." in notes_on("model")
    assert not listed("model")["attn.k_scale"]["convertible"]


def test_activation_ordering_and_zero_points_of_earlier_versions():
    folder = Folder()
    folder.add("fc", "int4_g32")
    scale = folder.tensors["fc.weight_scale"]
    codes = (folder.weights["fc.weight"].float() / scale.repeat_interleave(32, 1)).round().bfloat16()
    order, zeros = torch.randperm(160, dtype=torch.int32) // 32, torch.randint(-8, 8, scale.shape, dtype=torch.int8)
    folder.tensors |= {"fc.weight_g_idx": order, "fc.weight_zero_point": zeros}
    folder.save()
    assert_values("model", {"fc.weight": (codes - zeros[:, order]) * scale[:, order]})
    order[3] = 5
    folder.save()
    assert "fc.weight_g_idx" in listed("model")


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"ignore": ["re:("]}, "no regular expression"),
        ({"ignore": ["re:(.*)*(.*)*(.*)*\\d"]}, "take too long"),
        ({"config_groups": {"a": {"targets": ["Linear"], "weights": {"num_bits": "four"}}}}, "cannot be used"),
        ({"config_groups": {"a": {"targets": ["Linear"], "weights": SCHEMES["int8_channel"]}}}, "fit no scheme"),
        ({"config_groups": {"a": {"weights": SCHEMES["int4_g32"]}}, "format": "marlin-24"}, "fit no scheme"),
    ],
)
def test_what_cannot_be_decoded_stays_as_it_is_stored(settings, note):
    folder = Folder()
    folder.add("a_layer_with_a_name_of_some_length", "int4_g32")
    folder.save(**settings)
    assert listed("model").keys() == folder.tensors.keys() and note in notes_on("model")


@pytest.mark.parametrize("shards", [1, 2])
def test_an_export_copies_the_packed_tensors(shards):
    folder = Folder()
    folder.add("a", "int3_g32_asym", dtype=torch.float32)
    folder.add("b", "fp8_channel", dtype=torch.float32)
    folder.tensors |= {"b.input_scale": torch.ones(1), "norm.weight": torch.ones(3)}
    folder.save(shards)
    convert("model", {"*": "bf16"}, "out")
    written = {key: x for path in Path("out").glob("*.safetensors") for key, x in load_file(path).items()}
    assert_bit_equal(written, folder.tensors | {"norm.weight": torch.ones(3).bfloat16()})
    assert_values("out", folder.weights)
    assert notes_on("out") == ""
    for path in Path("model").glob("*.safetensors"):
        assert load_file(f"out/{path.name}").keys() == load_file(path).keys()


def test_weights_from_a_compressed_folder_are_dequantised():
    model, x, folder = nn.Sequential(nn.Linear(160, 133, bias=False)), torch.randn(2, 160), Folder()
    halfwise.capture(model, x, "model.pt2", autocast=False, sizes=False)
    folder.add("0", "fp8_channel")
    folder.save()
    model.load_state_dict(folder.weights)
    assert_bit_equal(run({}, "--exact", "--weights", "model")[1], eager(model, x))
