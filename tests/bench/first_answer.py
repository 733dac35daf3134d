"""Times the first answer on a downloaded model that is not captured yet, beside a script that only runs the model."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import ROUNDS, seconds_of

from halfwise.sources.loading import load_source
from halfwise.sources.request import Request

MODEL = "google/flan-t5-small"
SCRIPT = """
import json, sys, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1]).eval()
with torch.no_grad():
    for batch in json.load(sys.stdin):
        print(model(**{name: torch.tensor(values) for name, values in batch.items()}).loss)
"""


def rows():
    from huggingface_hub import constants

    batches = load_source(Request(MODEL), train=False).batches  # which also downloads the model
    given = json.dumps([{name: x.tolist() for name, x in batch.kwargs.items()} for batch in batches])

    def script():
        subprocess.run([sys.executable, "-c", SCRIPT, MODEL], input=given, text=True, capture_output=True, check=True)

    def answer():
        command = [Path(os.environ["HALFWISE_PROGRAMS"], "halfwise"), "run", MODEL, "--set=*=fp16", "--device=cpu"]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"XDG_CACHE_HOME": cache, "HF_HOME": constants.HF_HOME}
            report = json.loads(subprocess.run([*command, "--json"], env=environment, capture_output=True).stdout)
        if not (report["verified"] and report["fix"]["verified"] and report["fix"]["safe"]):
            raise SystemExit("The answer has no verified fix.")

    script()
    pairs = [(seconds_of(answer), seconds_of(script)) for _ in range(ROUNDS)]
    ratios, (own, peer) = [a / b for a, b in pairs], map(statistics.median, zip(*pairs, strict=True))
    figure = f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f}; {own:.1f} s)"
    yield ["Flan-T5 small in fp16: the first answer with its verified fix", f"A script: {peer:.1f} s", figure, "2"]
