"""Prints the tables on low-bit formats in docs/performance.md, or the parts of them that are named."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import huggingface_hub
import torch
import transformers
from safetensors.torch import load_file, save_file
from timing import output_of, print_table

HALFWISE = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LICENCES = Path("/usr/share/common-licenses")
FORMAT = "int4_g64_asym"

LIBRARY = """
import sys, time, torch
from compressed_tensors.compressors import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file
start, tensors = time.perf_counter(), load_file(sys.argv[1])
scheme = QuantizationScheme(targets=["Linear"], weights=dict(num_bits=4, group_size=128, symmetric=False))
for key in [key for key in tensors if key.endswith("_proj.weight")]:
    weight = tensors.pop(key)
    scale, zero = calculate_qparams(*weight.unflatten(1, (-1, 128)).aminmax(dim=-1), scheme.weights)
    state = dict(weight=weight, weight_scale=scale, weight_zero_point=zero)
    parts = PackedQuantizationCompressor.compress(state, scheme)
    tensors |= {key.removesuffix("weight") + name: part.contiguous() for name, part in parts.items()}
save_file(tensors, sys.argv[2])
print(time.perf_counter() - start)
"""
LLM_COMPRESSOR = """
import json, sys, datasets, transformers
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier
name, lines = sys.argv[1], json.loads(sys.argv[2])
model = transformers.AutoModelForCausalLM.from_pretrained(name)
samples = datasets.Dataset.from_dict(dict(transformers.AutoTokenizer.from_pretrained(name)(lines)))
weights = dict(type="int", num_bits=4, strategy="group", group_size=64, symmetric=False)
recipe = GPTQModifier(config_groups=dict(group_0=dict(targets=["Linear"], weights=weights)), ignore=["lm_head"])
oneshot(model=model, dataset=samples, recipe=recipe, num_calibration_samples=len(lines))
model.save_pretrained(sys.argv[3], save_compressed=True)
"""


def resident_bytes(pid):
    """The memory of a process and all its descendants, mapped files included."""
    try:
        children = [x for task in Path(f"/proc/{pid}/task").iterdir() for x in (task / "children").read_text().split()]
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0
    return own + sum(map(resident_bytes, children))


def measured(*command, interval=0.1):
    """Returns a command's seconds, its sampled peak memory in MB, and what it printed."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        with subprocess.Popen([*map(str, command)], stdout=printed, stderr=errors) as process:
            while process.poll() is None:
                peak = max(peak, resident_bytes(process.pid))
                time.sleep(interval)
        seconds = time.perf_counter() - start
        printed.seek(0), errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command[:2]} failed: {errors.read().decode()[-2000:]}")
        return seconds, peak / 1e6, printed.read().decode()


def llama(folder, width):
    """Saves 24 blocks with the names of any Llama's. With a width of 2048 they take 2 GiB."""
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4, "vocab_size": 16 * width}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=24, tie_word_embeddings=True, architectures=["LlamaForCausalLM"], dtype="bfloat16"
    )
    with torch.device("meta"):
        shapes = {name: x.shape for name, x in transformers.LlamaForCausalLM(config).named_parameters()}
    values = torch.empty(16 * width * width + len(shapes)).normal_(std=0.02).bfloat16()
    config.save_pretrained(folder)
    weights = {
        name: values[i : i + shape.numel()].view(shape).clone() for i, (name, shape) in enumerate(shapes.items())
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def converting(folder):
    # A plan names layers, so one that is saved from a narrow twin fits the large model.
    plan, theirs = folder / "plan.json", folder / "library.safetensors"
    subprocess.run(
        [HALFWISE, "run", llama(folder / "twin", 128), "--set=*=int4", "--no-fixes", "--save-plan", plan],
        capture_output=True,
    )
    source = llama(folder / "large", 2048)
    ours, peers = [], []
    for turn in range(3):
        os.sync()
        ours.append(measured(HALFWISE, "convert", source, "--plan", plan, "-o", folder / f"out{turn}", interval=0.005))
        peers.append(measured(sys.executable, "-c", LIBRARY, source / "model.safetensors", theirs))
    torch.testing.assert_close(load_file(folder / "out0/model.safetensors"), load_file(theirs), rtol=0, atol=0)
    seconds, peer_seconds = (statistics.median(x[0] for x in runs) for runs in (ours, peers))
    working = statistics.median(float(x[2]) for x in peers)
    size = (source / "model.safetensors").stat().st_size / 2**30
    yield [
        f"Converting {size:.1f} GiB to `int4_g128_asym`",
        f"The library: {peer_seconds:.1f} s ({working:.1f} s without imports) in {max(x[1] for x in peers):,.0f} MB",
        f"**{seconds / peer_seconds:.2f}** ({seconds:.1f} s) in {max(x[1] for x in ours):.0f} MB",
        "0.2, in 100 MB",
    ]


def passes(folder):
    options = [
        "--data",
        calibration_text(folder),
        "--samples=2",
        "--device=cpu",
        "--reference=none",
        "--no-fixes",
        "--json",
    ]
    plans = {"bf16": [], FORMAT: [f"--set=*={FORMAT}"]}
    first, later = ({name: [] for name in plans} for _ in range(2))
    for turn in range(11):
        for name, rules in sorted(plans.items(), reverse=turn % 2 == 1):
            start = time.perf_counter()
            repeated = json.loads(output_of(HALFWISE, "run", MODEL, *rules, *options, "--repeat=3"))["pass_seconds"]
            if turn:  # the first turn fills the cache
                first[name].append(time.perf_counter() - start - sum(repeated))
                later[name] += repeated[1:]
    for what, times, target in (("A watched pass", later, "1.1"), ("A whole `run` of one batch", first, "")):
        peer, own = map(statistics.median, times.values())
        yield [f"{what} in `{FORMAT}`", f"In bf16: {peer:.2f} s", f"**{own / peer:.2f}** ({own:.2f} s)", target]


def calibration_text(folder):
    lines = textwrap.wrap(" ".join((LICENCES / "GPL-3").read_text().split()), 600)
    (folder / "gpl.txt").write_text("\n".join(line.ljust(600, ".") for line in lines))
    return folder / "gpl.txt"


class Divergence:
    """The mean KL for each token of an export from the original, in fp32, on text that calibration has not seen."""

    def __init__(self):
        tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(
            (LICENCES / "GFDL-1.3").read_text(), return_tensors="pt"
        )
        self.rows = [row[None] for row in tokens.input_ids[0].split(256) if len(row) == 256]
        original = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self.wanted = [original(row).logits.log_softmax(-1) for row in self.rows]

    def of(self, export):
        model = transformers.AutoModelForCausalLM.from_pretrained(export)
        model(self.rows[0][:, :1])  # unpacks the weights
        torch.nn.Module.float(model)
        terms = [
            (x.exp() * (x - model(row).logits.log_softmax(-1))).sum(-1)
            for row, x in zip(self.rows, self.wanted, strict=True)
        ]
        return torch.cat(terms).mean().item()


def rounding(folder):
    data, divergence = ("--data", calibration_text(folder), "--device=cpu"), Divergence()
    converting = (HALFWISE, "convert", MODEL, f"--set=*={FORMAT}", "--no-verify", *data)
    seconds, peak, _ = measured(*converting, "--rounding=gptq", "-o", folder / "gptq")
    measured(*converting, "-o", folder / "nearest")
    nearest, gptq = divergence.of(folder / "nearest"), divergence.of(folder / "gptq")
    yield [
        f"GPTQ's cut of the KL of `{FORMAT}`",
        f"Nearest: {nearest:.3f}",
        f"**{1 - gptq / nearest:.0%}** ({gptq:.3f})",
        "40%",
    ]

    peer = "Not run"
    if python := os.environ.get("LLM_COMPRESSOR_PYTHON"):
        report = json.loads(output_of(HALFWISE, "run", MODEL, *data, "--reference=none", "--json"))
        lines = data[1].read_text().splitlines()
        chosen = json.dumps([lines[index] for index in report["samples"]["used"]])
        peer_seconds, peer_peak, _ = measured(python, "-c", LLM_COMPRESSOR, MODEL, chosen, folder / "peer")
        peer = f"llm-compressor: KL {divergence.of(folder / 'peer'):.3f}, {peer_seconds:.0f} s, {peer_peak:,.0f} MB"
    yield ["That export by GPTQ, from an empty cache", peer, f"KL {gptq:.3f}, {seconds:.0f} s, {peak:,.0f} MB", ""]


def budgets(folder):
    data, divergence = ("--data", calibration_text(folder), "--device=cpu"), Divergence()
    for size, target in (("127MB", "0.05"), ("114.5MB", "0.15")):
        plan = folder / f"{size}.json"
        seconds, peak, _ = measured(HALFWISE, "search", MODEL, "--budget", size, "--rounding=gptq", *data, "-o", plan)
        measured(HALFWISE, "convert", MODEL, "--plan", plan, "--device=cpu", "--no-verify", "-o", folder / size)
        found = f"**{divergence.of(folder / size):.3f}** (the search: {seconds:.0f} s, {peak:,.0f} MB)"
        yield [f"KL within {size.replace('MB', ' MB')}, by a search with GPTQ", "", found, target]


def rows(names):
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            yield from PARTS[name](Path(folder))


PARTS = {part.__name__: part for part in (converting, passes, rounding, budgets)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        raise SystemExit(f"There is no part {unknown.pop()!r}. They are {', '.join(PARTS)}.")
    os.environ.setdefault("HF_HOME", huggingface_hub.constants.HF_HOME)  # the cache moves, and models stay
    torch.set_grad_enabled(False)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print_table(rows(sys.argv[1:] or PARTS))
