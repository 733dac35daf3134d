"""Prints the table of model zoos in docs/performance.md: how many models that run in eager PyTorch Halfwise repeats.

Each model runs under a uniform and a mixed plan. An exact run must be verified, and its outputs must equal, bit for
bit, those of a copy of the model under `halfwise.apply` with nothing recording. A run on the stand-in must be verified.
"""

import argparse
import copy
import inspect
import json
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

import halfwise
from halfwise.live.subjects import named_outputs
from halfwise.live.workloads import Workload

sys.path.append(str(Path(__file__).parents[1] / "python"))
from warm_engine import WarmEngine

ARCHITECTURES = 100
MOST_PARAMETERS = 20_000_000
DTYPES = ["fp16", "bf16", "fp32", "fp64"]

SHRUNK = {
    64: "hidden_size d_model n_embd embed_dim dim hidden_dim embedding_size emb_dim projection_dim",
    48: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim n_inner d_inner ffn_hidden_size",
    32: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size",
    16: "head_dim d_kv d_head kv_lora_rank q_lora_rank rotary_dim",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
    "num_key_value_heads num_experts num_local_experts n_routed_experts",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers "
    "num_experts_per_tok",
    1: "n_group topk_group first_k_dense_replace",
    300: "vocab_size vocab_size_per_layer_input",
}


def shrink(config):
    for size, names in SHRUNK.items():
        for name in names.split():
            if type(vars(config).get(name)) is int:
                setattr(config, name, min(size, vars(config)[name]))
    for name, value in list(vars(config).items()):
        if name.endswith("token_id") and type(value) is int and value >= 300:
            setattr(config, name, 1)
        elif name.endswith("layer_types") and isinstance(value, list):
            setattr(config, name, [value[0], value[-1]])
        elif hasattr(value, "model_type"):
            shrink(value)
    return config


def inputs_of(model):
    takes, config = inspect.signature(model.forward).parameters, model.config
    side = getattr(getattr(config, "vision_config", config), "image_size", 64)
    mask = torch.ones(2, 12, dtype=torch.long)
    mask[1, -3:] = 0
    text = {"input_ids": torch.randint(3, 100, (2, 12)), "attention_mask": mask}
    batch = {
        "input_ids": lambda: text,
        "pixel_values": lambda: {"pixel_values": torch.randn(1, 3, *(side if isinstance(side, list) else [side] * 2))},
        "input_values": lambda: {"input_values": torch.randn(2, 4000)},
    }[model.main_input_name]()
    return batch | ({"decoder_input_ids": text["input_ids"][:, :6]} if "decoder_input_ids" in takes else {})


def transformers_models():
    """Yields a seeded sample of the architectures that still run when they are shrunk."""
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    transformers.logging.set_verbosity_error()
    found = 0
    for name in random.Random(0).sample(sorted(MODEL_MAPPING_NAMES), len(MODEL_MAPPING_NAMES)):
        try:
            config = shrink(transformers.AutoConfig.for_model(name))
            with torch.device("meta"):
                if transformers.AutoModel.from_config(config).num_parameters() > MOST_PARAMETERS:
                    continue
            model = transformers.AutoModel.from_config(config, dtype=torch.float32).eval()
            batch = inputs_of(model)
            if batch.get("pixel_values", torch.ones(1)).shape[-1] > 256:
                continue
            model(**batch)
        except Exception:
            continue
        yield name, model, (), batch
        if (found := found + 1) == ARCHITECTURES:
            return


def torchvision_models():
    """Yields the smallest model of each family."""
    from torchvision import models

    def size(name):
        return min(weights.meta["num_params"] for weights in models.get_model_weights(name))

    families = {}
    for name in models.list_models(exclude="quantized_*"):
        if list(models.get_model_weights(name)):
            families.setdefault(models.get_model_builder(name).__module__, []).append(name)
    for family, names in sorted(families.items()):
        name, options, side = (
            min(names, key=size),
            {},
            224 if "maxvit" in family or "vision_transformer" in family else 96,
        )
        inputs = (torch.rand(1, 3, side, side),)
        if ".detection" in family:
            options = {"weights_backbone": None, "num_classes": 3}
            options |= {} if "ssd" in name else {"min_size": 64, "max_size": 64}
            options |= {"rpn_post_nms_top_n_test": 8} if "rcnn" in name else {}
            inputs = ([torch.rand(3, 64, 64)],)
        elif ".segmentation" in family:
            options = {"weights_backbone": None}
        elif ".video" in family:
            inputs = (torch.rand(1, 3, 16, *[224 if "mvit" in name or "s3d" in name else 32] * 2),)
        elif ".optical_flow" in family:
            inputs = (torch.rand(1, 3, 128, 128), torch.rand(1, 3, 128, 128), 2)
        elif name in ("googlenet", "inception_v3"):
            options = {"init_weights": False}
        yield name, models.get_model(name, **options).eval(), inputs, {}


class Holder(nn.Module):
    """Gives a module a parent, so that a plan can put a boundary around it."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs)


def torch_modules():
    """Yields the first sample of each module in PyTorch's own tests, which need the package expecttest."""
    from torch.testing._internal.common_modules import module_db

    for info in module_db:
        sample = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=False)[
            0
        ]
        model = Holder(info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)).eval()
        yield info.name, model, sample.forward_input.args, sample.forward_input.kwargs


ZOOS = {"transformers": transformers_models, "torchvision": torchvision_models, "module_db": torch_modules}


def outcome(engine, model, batch, rules, folder):
    """Returns "equal", "raises" if eager PyTorch does under the plan and the run says so, or what went wrong."""
    plan = folder / "plan.json"
    plan.write_text(json.dumps({"halfwise_plan": 1, "rules": [{"match": x, "dtype": y} for x, y in rules]}))
    options = {"fixes": False, "own_errors": False, "preview": False}
    report = engine.run(rules, exact=True, save_outputs=str(folder / "outputs.safetensors"), **options)
    planned, inputs = halfwise.apply(copy.deepcopy(model), plan), batch.copy()
    try:
        torch.manual_seed(0)
        wanted = [x for _, x in named_outputs(planned(*inputs.args, **inputs.kwargs))]
    except Exception as error:
        return "raises" if report["verified"] is False else f"PyTorch raises unnoticed: {error!r:.200}"
    if not report["verified"]:
        return report["verification"]
    saved = load_file(folder / "outputs.safetensors")
    wanted = [
        torch.view_as_real(x) if x.is_complex() and not saved[str(i)].is_complex() else x for i, x in enumerate(wanted)
    ]
    torch.testing.assert_close([saved[str(i)] for i in range(len(saved))], wanted, rtol=0, atol=0, equal_nan=True)
    report = engine.run(rules, **options)
    return "equal" if report["verified"] else f"On the stand-in: {report['verification']}"


def outcomes(engine, name, model, args, kwargs):
    chance = random.Random(name)
    paths = [path for path, _ in model.named_modules() if path]
    moved = [(path, chance.choice(DTYPES)) for path in chance.sample(paths, min(len(paths), 5))]
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload.of(model, kwargs or args)
        workload.batches = [type(workload.batches[0])(tuple(args), kwargs).copy()]
        for rules in ([("*", "bf16")], [("*", "fp32"), *moved]):
            try:
                if rules[0][1] == "bf16":
                    engine.open(Path(folder, "model.pt2"), workload)
                yield outcome(engine, model, workload.batches[0], rules, Path(folder))
            except Exception as error:
                yield f"{type(error).__name__}: {str(error)[:300]}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoos", nargs="*", default=[*ZOOS], help=", ".join(ZOOS))
    parser.add_argument("--only", nargs="+", help="the names of some models")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.backends.mha.set_fastpath_enabled(False)
    print(
        "| Zoo | Models | Runs that are equal | Runs in which PyTorch raises, as reported | Others |\n"
        + "|---" * 5
        + "|"
    )
    for zoo in arguments.zoos:
        counts = Counter()
        torch.manual_seed(0)
        with torch.no_grad(), WarmEngine("") as engine:
            for name, *built in ZOOS[zoo]():
                for found in outcomes(engine, name, *built) if name in (arguments.only or [name]) else ():
                    counts[found if found in ("equal", "raises") else "other"] += 1
                    if found != "equal":
                        print(f"{name}: {found}", file=sys.stderr, flush=True)
        print(
            f"| {zoo} | {counts.total() // 2} | {counts['equal']} | {counts['raises']} | {counts['other']} |",
            flush=True,
        )
