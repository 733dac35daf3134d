"""Measures `halfwise evaluate`: its time and its figures beside plain PyTorch's, and its memory on more data."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import constants
from scale import cost_of
from timing import seconds_of

import halfwise

ROUNDS = 3
MODEL, SPEECH_MODEL = "distilbert/distilgpt2", "openai/whisper-tiny"
PROGRAM = Path(os.environ["HALFWISE_PROGRAMS"], "halfwise")
SCRIPT = """
import json, sys, time, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1]).eval()
start, loss, count = time.perf_counter(), 0, 0
with torch.no_grad():
    for line in open(sys.argv[2]):
        ids = tokenizer(line.strip(), return_tensors="pt").input_ids
        loss += model(ids, labels=ids, use_cache=False).loss.item() * (ids.numel() - 1)
        count += ids.numel() - 1
print(json.dumps({"loss": loss / count, "seconds": time.perf_counter() - start}))
"""
TRANSCRIPTS = {
    "bridge": "The old bridge was closed for repairs, so we took the ferry instead.",
    "cable": "If the test fails again, check whether the cable is plugged in.",
    "harbour": "The harbour was quiet that morning, and the boats had not yet gone out.",
}


def write_text(path, tokens):
    """Writes paragraphs of Python's own reference manual, one to a line, up to that many tokens."""
    import transformers

    tokenizer, lines = transformers.AutoTokenizer.from_pretrained(MODEL), []
    paragraphs = dict.fromkeys(" ".join(x.split()) for text in topics.values() for x in text.split("\n\n"))
    for line in [x for x in paragraphs if 200 < len(x) < 1000] * 10:
        if tokens <= 0:
            break
        lines.append(line)
        tokens -= len(tokenizer(line).input_ids)
    path.write_text("\n".join(lines))
    return path


def evaluate(model, data, dtype, cache):
    command = [PROGRAM, "evaluate", model, f"--data={data}", f"--set=*={dtype}", "--device=cpu", "--json"]
    done = subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(cache)}, capture_output=True, check=True)
    return json.loads(done.stdout)


def timed(work, *arguments):
    results = []
    return seconds_of(lambda: results.append(work(*arguments))), results[0]


def ratio(pairs):
    ratios = [own / peer for own, peer in pairs]
    own = statistics.median(own for own, _ in pairs)
    return f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f}; {own:.1f} s)"


def time_rows(folder, text):
    def script():
        return json.loads(subprocess.run([sys.executable, "-c", SCRIPT, MODEL, text], capture_output=True).stdout)

    plain, rounds = script(), []
    for index in range(ROUNDS):
        whole, plain = timed(script)
        runs = [timed(evaluate, MODEL, text, dtype, folder / f"cache{index}") for dtype in ("fp16", "bf16")]
        rounds.append((whole, plain["seconds"], runs))
    whole, own_pass = (statistics.median(x[column] for x in rounds) for column in (0, 1))
    for run, (name, target) in enumerate([("fp16 and the reference", "2.5"), ("A second plan, bf16", "1.4")]):
        commands = [(runs[run][0], seconds) for seconds, _, runs in rounds]
        yield [f"{name}: the whole command", f"The whole script: {whole:.1f} s", ratio(commands), target]
        passes = [(runs[run][1]["seconds"], seconds) for _, seconds, runs in rounds]
        yield [f"{name}: from the first batch on", f"Its pass: {own_pass:.1f} s", ratio(passes), target]
    perplexity = runs[0][1]["metrics"]["perplexity"]["reference"]
    yield ["The reference's perplexity", f"{math.exp(plain['loss']):.4f}", f"{perplexity:.4f}", "Equal"]


def memory_rows(folder, text):
    small, large = (
        cost_of([PROGRAM, "evaluate", MODEL, f"--data={data}", "--set=*=fp16", "--device=cpu"], folder / data.stem)
        for data in (text, write_text(folder / "large.txt", 100_000))
    )
    figure = f"**{large.peak_bytes / small.peak_bytes:.2f}** ({large.peak_bytes / 1e9:.2f} GB)"
    yield ["Peak anonymous memory on 100,000 tokens", f"On 10,000: {small.peak_bytes / 1e9:.2f} GB", figure, "1.1"]


def speech_rows(folder):
    """Uses the built-in speech under rising noise, so that the model makes errors."""
    import jiwer
    import numpy as np
    import soundfile
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(SPEECH_MODEL)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(SPEECH_MODEL).eval()
    (folder / "speech").mkdir()
    listed, heard = [], []
    for name, text in TRANSCRIPTS.items():
        sound, rate = soundfile.read(Path(halfwise.__file__).with_name("reading") / "speech" / f"{name}.wav")
        for level in (0, 0.05, 0.1, 0.15):
            noisy = (sound + np.random.default_rng(0).normal(0, level, len(sound))).astype(np.float32)
            soundfile.write(folder / "speech" / f"{name}{level}.wav", noisy, rate, "FLOAT")
            listed.append({"file_name": f"{name}{level}.wav", "transcript": text})
            tokens = model.generate(**processor(noisy, sampling_rate=rate, return_tensors="pt"))
            heard += processor.batch_decode(tokens, skip_special_tokens=True)
    (folder / "speech" / "metadata.jsonl").write_text("\n".join(map(json.dumps, listed)))
    plain = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.wer_default])
    peer = jiwer.wer([row["transcript"] for row in listed], heard, plain, plain)
    own = evaluate(SPEECH_MODEL, folder / "speech", "fp16", folder / "cache0")["metrics"]["wer"]["reference"]
    yield ["The reference's word errors, of Whisper tiny", f"jiwer: {peer:.4%}", f"{own:.4%}", "Equal"]


def rows():
    os.environ["HF_HOME"] = constants.HF_HOME  # which would otherwise move with XDG_CACHE_HOME
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = write_text(folder / "small.txt", 10_000)
        yield from time_rows(folder, text)
        yield from memory_rows(folder, text)
        yield from speech_rows(folder)
