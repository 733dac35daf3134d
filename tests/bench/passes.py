"""Watched passes and incremental runs of pretrained models on the CPU, as multiples of an eager pass in fp32."""

import copy
import itertools
import sys
import tempfile
from pathlib import Path

import timm
import torch
import transformers
from timing import in_turns, median_seconds, seconds_of, watched_seconds
from transformers.debug_utils import DebugUnderflowOverflow

import halfwise
from halfwise.live.workloads import Workload

TESTS = Path(__file__).parents[1]
HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def gpt2():
    name = "openai-community/gpt2"
    text = (TESTS.parent / "LICENSE").read_text()[1000:3000]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(" ".join(text.split()), return_tensors="pt").input_ids
    return transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval(), tokens[:, :128].clone()


def resnet50():
    return timm.create_model("resnet50.a1_in1k", pretrained=True).eval(), torch.randn(2, 3, 224, 224)


def watched_rows(name, model, x, capture):
    def eager():
        model(x)

    hooked = copy.deepcopy(model)
    DebugUnderflowOverflow(hooked)
    peer = f"`DebugUnderflowOverflow`: {median_seconds(lambda: hooked(x)) / median_seconds(eager):.1f}"
    yield [f"{name}, watched in fp32", peer, in_turns(lambda: watched_seconds(capture, "fp32", "cpu"), eager), "1.15"]

    for label, dtype in HALVES.items():
        half, half_x = copy.deepcopy(model).to(dtype), x.to(dtype) if x.is_floating_point() else x
        once = seconds_of(lambda half=half, half_x=half_x: half(half_x))  # it can take half a minute
        peer = f"Eager {label}, unwatched: {once / median_seconds(eager):.1f}"
        own = in_turns(lambda label=label: watched_seconds(capture, label, "cpu"), eager)
        yield [f"{name}, watched in {label}", peer, own, "1.5"]


def incremental_rows(name, model, x, capture):
    """Each drag brings a plan that the engine has not seen. The options are the window's, on a model with a source."""
    sys.path.append(str(TESTS / "python"))
    from warm_engine import WarmEngine

    def eager():
        model(x)

    workload, cached = Workload.of(model, x), capture.with_name("cached.pt2")

    def all_at_once():
        with WarmEngine(cached, workload) as engine:
            engine.run([], predicts=True)
            engine.run([("*", "fp16")], predicts=True)
            return engine.preview_seconds

    with WarmEngine(cached, workload) as engine:
        engine.run([], predicts=True)
        rules = [("*", "fp16")]
        engine.run(rules)
        moves = zip(itertools.count(), itertools.cycle(["bf16", "fp32"]))

        def drag():
            block, dtype = next(moves)
            rules.append((f"transformer.h.{block % 12}", dtype))
            engine.run(rules, predicts=True)
            return engine

        def confirmed():
            seconds = drag().seconds
            engine.run(rules, preview=False)
            return seconds + engine.seconds

        plots = in_turns(lambda: drag().preview_seconds, eager)
        yield [f"{name} in fp16: fresh plots after a block is dragged", "", plots, "2"]
        yield ["The same, until the findings and own errors are there", "", in_turns(lambda: drag().seconds, eager), ""]
        yield ["The same, until the live model has confirmed them", "", in_turns(confirmed, eager), ""]
    yield [f"{name} in fp32: fresh plots after all of it is dragged to fp16", "", in_turns(all_at_once, eager), "2"]


def rows():
    torch.manual_seed(0)
    models = {
        "GPT-2, 1 x 128 tokens": (gpt2, [watched_rows, incremental_rows]),
        "ResNet-50, 2 images": (resnet50, [watched_rows]),
    }
    for name, (make, parts) in models.items():
        model, x = make()
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            capture = Path(folder, "model.pt2")
            halfwise.capture(model, x, capture, autocast=False, sizes=False)
            for part in parts:
                yield from part(name, model, x, capture)
