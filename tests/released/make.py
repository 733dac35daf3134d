"""make.py PROGRAM: writes the files of this folder, except the projects, into the working directory.

It runs on commit 38acaee, whose `halfwise` is PROGRAM and whose package must be the one that Python imports.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from halfwise.origins import find_origin
from halfwise.recipes import Recipe
from safetensors.torch import load_file, save_file
from tiny import Tiny

import halfwise
from halfwise.capturing import write_capture


def command(*words):
    done = subprocess.run([sys.argv[1], *words, "--json"], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


torch.manual_seed(0)
model = Tiny()
batches = [(torch.randn(2, 3), torch.tensor(hidden)) for hidden in ([False, True], [False, False])]
targets = [torch.randn(2, 3) for _ in batches]
halfwise.capture(model, batches, "capture1.pt2", torch.nn.functional.mse_loss, targets, notes=["A note."])
samples = {f"{i}.{name}": x for i in (0, 1) for name, x in zip(("x", "hidden"), batches[i], strict=True)}
save_file(samples | {f"{i}.target": targets[i] for i in (0, 1)}, "batches.safetensors")

# A repository's checkpoint: with other keys than the model's names, no tied twin, and a tensor that the model drops.
state = {name.replace("norm", "ln"): x for name, x in model.state_dict().items() if name != "outer.weight"}
save_file(state | {"unused": torch.arange(2.0)}, "weights.safetensors")
Path("repository").mkdir()
Path("repository/config.json").write_text('{"width": 3}')
recipe = Recipe.of(model, batches[0])
recipe.origin = find_origin(model, Path("repository"), load_file("weights.safetensors"))
write_capture(recipe, Path("capture2.pt2"), False, False, True, lambda fraction, stage: None)

rules = [["*", "bf16"], ["blank", "fp32"], ["type:LayerNorm", "fp64"], ["own:inner", "fp16"], ["input:x", "fp32"]]
first = {"halfwise_plan": 1, "rules": [], "pins": ["norm", "é*"]}
Path("first.json").write_text(json.dumps(first))
cpu = ["--device=cpu", "--exact"]
options = [*(f"--set={match}={dtype}" for match, dtype in rules), "--master-weights", "--loss-scale=1024"]
command("run", "capture1.pt2", *cpu, "--plan=first.json", *options, "--save-plan=plan.json")
command("run", "capture1.pt2", *cpu, "--plan=plan.json", "--save-outputs=outputs.safetensors")
options = ["--set=norm=fp64", "--autocast=bf16", "--loss-scale=dynamic"]
command("run", "capture1.pt2", *cpu, *options, "--save-plan=plan-autocast.json")

text = Path("plan.json").read_text()
commented = '// A "plan"\r\n/* with\n  comments */' + text.replace(",", ", // and\n", 1) + "// at the end"
forms = {"comments": commented.encode(), "bom": text.encode("utf-8-sig")}
forms |= {f"utf16{order}": ("\ufeff" + text).encode(f"utf-16-{order}") for order in ("le", "be")}
for name, content in forms.items():
    Path(f"plan-{name}.json").write_bytes(content)
    command("run", "capture1.pt2", *cpu, f"--plan=plan-{name}.json")

for suffix in ("safetensors", "pt", "h5", "pt2"):
    command("convert", "capture1.pt2", *cpu, "--plan=plan.json", "-o", f"export.{suffix}")
command("convert", "capture2.pt2", *cpu, "--plan=plan.json", "-o", "export/")
quantised = {"fc.weight": torch.ones(2, 2).to(torch.float8_e4m3fn), "fc.weight_scale": torch.tensor(0.1)}
save_file(quantised | {"fc.bias": torch.ones(2)}, "quantised.safetensors")
command("convert", "quantised.safetensors", "--preset=bf16", "-o", "export-quantised.safetensors")

command("run", "capture1.pt2", "--device=cpu", "--preset=fp16", "--set=blank=fp32", "--record=run.h5")
options = ["--steps=3", "--optimizer=sgd", "--lr=1e-4", "--loss-scale=dynamic"]
command("train", "capture1.pt2", "--device=cpu", "--preset=bf16", "--set=outer=fp16", *options, "--record=train.h5")
Path("run.json").write_text(command("report", "run.h5", "--operations=*", "--csv=run.csv"))
Path("train.json").write_text(command("report", "train.h5", "--csv=train.csv"))
