"""`evaluate` against a few lines of plain PyTorch, and its metrics as the goal of `search` and in `compare`."""

import copy
import csv
import json
import math
import random
import runpy
import signal
import subprocess
import time
from pathlib import Path

import jiwer
import pytest
import tokenizers
import torch
import transformers as hf
from safetensors.torch import save_file
from torch.nn import functional

import halfwise
from driving import PROGRAMS, answer, command, complaint
from halfwise.evaluation.comparing import _top
from halfwise.evaluation.metrics import edit_distance

WORDS = ["the", "river", "harbour", "cable", "bridge", "carries", "lifts", "old", "boats", "under", "user", "reply"]
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY |= {"vocab_size": len(WORDS) + 2, "initializer_range": 0.7}
EXACT = ("--set=*=bf16", "--device=cpu", "--exact")
REGRESSION = """
import os, time, torch
from torch import nn

def build():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)).eval()
    model[4].bias.data += 20.3
    x = torch.randn(203, 8)
    x[77] *= float(os.environ.get("SPIKE", 1))
    rows = torch.utils.data.TensorDataset(x, model(x).detach())
    return dict(model=model, inputs=torch.utils.data.DataLoader(rows, batch_size=8))

def close(output, target):
    return ((output.float() - target).abs() < 0.01).float().mean()

def slow(output, target):
    open("calls", "a").write(".")
    time.sleep(0.2)
    return 1

def wordy(output, target):
    return "good"
"""


def sentences(count):
    chance = random.Random(count)
    return [" ".join(chance.choices(WORDS[:-2], k=chance.randint(2, 30))) for _ in range(count)]


def saved(model, lines=()):
    """Saves the model with a tokenizer of whole words, and the lines as data.txt."""
    vocabulary = {word: index for index, word in enumerate(["<pad>", "<end>", *WORDS])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<pad>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    names = ["input_ids", "attention_mask"]
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", model_input_names=names)
    tokenizer.chat_template = (
        "{% for m in messages %}user {{ m.content }} {% endfor %}{{ 'reply' * add_generation_prompt }}"
    )
    model.eval().save_pretrained("model")
    tokenizer.save_pretrained("model")
    Path("data.txt").write_text("\n".join(lines))
    return model, tokenizer


def llama(lines=()):
    return saved(hf.LlamaForCausalLM(hf.LlamaConfig(**TINY, eos_token_id=1)), lines)


def in_bf16(model):
    Path("bf16.json").write_text(json.dumps({"halfwise_plan": 1, "rules": [{"match": "*", "dtype": "bf16"}]}))
    return halfwise.apply(copy.deepcopy(model), "bf16.json")


def regression():
    Path("mine.py").write_text(REGRESSION)
    return runpy.run_path("mine.py")


@torch.no_grad()
def test_language_metrics_are_those_of_plain_pytorch_and_the_reference_is_reused():
    lines = sentences(40)
    model, tokenizer = llama(lines)
    narrow, sums = in_bf16(model), torch.zeros(6, dtype=torch.float64)
    for ids in (tokenizer(line, return_tensors="pt").input_ids for line in lines):
        wanted, got = (x(ids, use_cache=False).logits[0].double().log_softmax(1) for x in (model, narrow))
        losses = [functional.nll_loss(x[:-1], ids[0, 1:], reduction="sum") for x in (wanted, got)]
        kl = functional.kl_div(got, wanted, log_target=True, reduction="sum")
        sums += torch.tensor([*losses, len(got) - 1, kl, (got.argmax(1) == wanted.argmax(1)).sum(), len(got)])

    words = ("evaluate", "model", "--data=data.txt", *EXACT)
    report = answer(*words, "--batch-size=1", "--csv=rows.csv", "--report=page.html")
    metrics = report["metrics"]
    assert (report["samples"], report["reused_batches"], [*metrics]) == (40, 0, ["perplexity", "kl", "agreement"])
    perplexities = [metrics["perplexity"][key] for key in ("reference", "plan")]
    assert perplexities == pytest.approx((sums[:2] / sums[2]).exp().tolist(), rel=1e-5)
    assert [metrics[key]["plan"] for key in ("kl", "agreement")] == pytest.approx((sums[3:5] / sums[5]).tolist(), 1e-3)
    assert sorted(int(row["sample"]) for row in csv.DictReader(Path("rows.csv").read_text().splitlines())) == [
        *range(40)
    ]
    assert "perplexity" in Path("page.html").read_text()

    again = answer(*words, "--batch-size=1")
    assert (again["reused_batches"], again["metrics"]) == (40, metrics)
    padded = answer(*words)["metrics"]["perplexity"]["reference"]
    assert padded == pytest.approx(perplexities[0], rel=1e-5)


def test_changed_replies_are_listed_and_the_printed_command_watches_one():
    model, tokenizer = llama()
    chats = [[{"role": "user", "content": line}] for line in sentences(24)]
    Path("chat.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    narrow, positions = in_bf16(model), {}
    for index, chat in enumerate(chats):
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
        replies = [x.generate(**prompt, max_new_tokens=12, do_sample=False)[0].tolist() for x in (model, narrow)]
        if replies[0] != replies[1]:
            first = next(i for i, pair in enumerate(zip(*replies, strict=False)) if pair[0] != pair[1])
            positions[index] = first - prompt["input_ids"].shape[1]
    assert positions

    words = ("evaluate", "model", "--data=chat.jsonl", "--max-new-tokens=12", "--batch-size=1", *EXACT)
    report = answer(*words, "--require=generation>=100%", status=1)
    assert {change["sample"]: change["position"] for change in report["changed"]} == positions
    assert "requirement_unmet" in [finding["kind"] for finding in report["findings"]]
    [line] = [line for line in command(*words).stdout.splitlines() if line.startswith("  halfwise run")]
    watched = subprocess.run(f"{PROGRAMS}/{line.strip()} --json", shell=True, capture_output=True, check=False)
    assert json.loads(watched.stdout)["samples"] == {"used": [min(positions)], "of": 24}


@torch.no_grad()
def test_accuracy_follows_the_models_own_class_names():
    lines, names = sentences(30), ["zebra", "ant", "moth"]
    config = hf.BertConfig(**TINY, id2label=dict(enumerate(names)))
    model, tokenizer = saved(hf.BertForSequenceClassification(config))
    right = sum(model(**tokenizer(x, return_tensors="pt")).logits.argmax() == i % 3 for i, x in enumerate(lines))
    Path("t.csv").write_text("Words;Kind\n" + "".join(f"{x};{names[i % 3]}\n" for i, x in enumerate(lines)))
    words = ("evaluate", "model", "--data=t.csv", "--column=text=Words")
    report = answer(*words, "--column=label=Kind", status=0)
    assert report["metrics"]["accuracy"]["reference"] == pytest.approx(right / 30)
    assert "needs the right class" in complaint(*words, "--metric=accuracy")


@torch.no_grad()
def test_embeddings_go_through_the_folders_own_pooling():
    lines = sentences(10)
    model, tokenizer = saved(hf.BertModel(hf.BertConfig(**TINY)), lines)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    Path("model/modules.json").write_text(json.dumps([{"path": x, "type": f"models.{y}"} for x, y in kinds.items()]))
    for folder, settings in (("1_Pooling", {"pooling_mode_cls_token": True}), ("2_Dense", {})):
        Path("model", folder).mkdir()
        Path("model", folder, "config.json").write_text(json.dumps(settings))
    save_file({"linear.weight": (weight := torch.randn(4, 16) / 4)}, "model/2_Dense/model.safetensors")
    embeddings = [
        torch.cat([(x(**tokenizer(line, return_tensors="pt"))[0][:, 0].float() @ weight.T).tanh() for line in lines])
        for x in (model, in_bf16(model))
    ]
    cosine = answer("evaluate", "model", "--data=data.txt", "--batch-size=1", *EXACT)["metrics"]["cosine"]
    assert 1 - cosine["plan"] == pytest.approx(1 - float(torch.cosine_similarity(*embeddings).mean()), rel=0.02)


def test_a_function_of_the_users_own_is_measured_required_searched_for_and_compared():
    code = regression()
    built = code["build"]()
    narrow, own = in_bf16(built["model"]), ("mine.py:build", "--metric=mine.py:close", "--device=cpu", "--exact")
    wanted = sum(float(code["close"](narrow(x), y)) * len(x) for x, y in built["inputs"]) / 203
    report = answer("evaluate", *own, "--plan=bf16.json", "--require=close>=0.99", status=1)
    assert (report["samples"], report["metrics"]["close"]["plan"]) == (203, pytest.approx(wanted))

    answer("search", *own, "--target=bf16", "--require=close>=0.99", "-o", "found.json", status=0)
    assert "bf16" in Path("found.json").read_text()
    answer("evaluate", *own, "--plan=found.json", "--require=close>=0.99", status=0)
    plans = answer("compare", own[0], "bf16.json", "found.json", *own[1:])["plans"]
    assert [plan["metrics"]["close"]["plan"] >= 0.99 for plan in plans] == [False, True]
    assert "returns 'good'" in complaint("evaluate", own[0], "--metric=mine.py:wordy")


HEADS = """
import torch, transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

def source(model, x, y, **more):
    return dict(model=model, inputs=DataLoader(TensorDataset(x, y), batch_size=4), **more)

def sigmoid():
    model, x = nn.Sequential(nn.Linear(8, 1), nn.Sigmoid()), torch.randn(41, 8)
    return source(model, x, (model(x)[:, 0] > 0.5).long())

def softmax():
    model, x = nn.Sequential(nn.Linear(8, 5), nn.Softmax(1)), 9 * torch.randn(41, 8)
    return source(model, x, model(x).argmax(1))

def pixels():
    model, x = nn.Conv2d(2, 3, 1), torch.randn(9, 2, 4, 4)
    y = model(x).argmax(1)
    y[:, 0] = 255
    return source(model, x, y, loss=nn.CrossEntropyLoss(ignore_index=255))

def autoencoder():
    return source(nn.Sequential(nn.Linear(16, 4), nn.Linear(4, 16)), torch.randn(9, 16), torch.arange(9))

def tokens():
    model = transformers.AutoModelForCausalLM.from_pretrained("model")
    rows = [dict(input_ids=x, labels=x) for x in torch.arange(96).view(8, 12) ** 2 % 14]
    return dict(model=model, inputs=DataLoader(rows, batch_size=4))

def wrapped_tokens():
    return tokens() | dict(loss=lambda output, target: output.loss)
"""


@pytest.mark.parametrize("name", ["sigmoid", "softmax", "pixels"])
def test_a_sources_scores_are_read_as_its_last_layer_means_them(name):
    Path("heads.py").write_text(HEADS)
    metrics = answer("evaluate", f"heads.py:{name}", "--set=*=fp16", "--require=perplexity<=1.9")["metrics"]
    assert metrics["accuracy"]["reference"] == 1
    assert name != "softmax" or metrics["perplexity"]["reference"] < 1.6


def test_labels_do_not_make_scores_of_a_reconstruction():
    Path("heads.py").write_text(HEADS)
    assert [*answer("evaluate", "heads.py:autoencoder", "--set=*=fp16")["metrics"]] == ["error"]


@pytest.mark.parametrize("name", ["tokens", "wrapped_tokens"])
def test_a_sources_language_model_predicts_the_next_token(name):
    Path("heads.py").write_text(HEADS)
    ids = torch.arange(96).view(8, 12) ** 2 % 14
    wanted = llama()[0](ids, labels=ids).loss.exp().item()
    metrics = answer("evaluate", f"heads.py:{name}", "--set=*=fp16")["metrics"]
    assert metrics["perplexity"]["reference"] == pytest.approx(wanted, rel=1e-4)


def test_each_label_of_a_multi_label_classifier_is_a_choice():
    config = hf.BertConfig(**TINY, id2label={0: "rude", 1: "long"}, problem_type="multi_label_classification")
    model = hf.BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([1e-9, 5])
    saved(model, sentences(4))
    report = answer("evaluate", "model", "--data=data.txt", "--set=*=fp16")
    assert report["metrics"]["agreement"]["plan"] == 0.5
    assert (report["changed"][0]["reference"], report["changed"][0]["plan"]) == ("rude: yes", "rude: no")


def test_an_overflow_in_one_sample_of_many_is_named(monkeypatch):
    monkeypatch.setenv("SPIKE", "1e6")
    regression()
    report = answer("evaluate", "mine.py:build", "--set=*=fp16", status=1)
    assert "1 of 203 samples, first for sample 77" in report["verdict"]
    assert [change["sample"] for change in report["changed"]] == [77]
    assert 77 in answer("run", "mine.py:build", "--set=*=fp16", "--only-sample=77", status=1)["samples"]["used"]


def test_an_interrupted_evaluation_reports_what_it_has():
    regression()
    words = [PROGRAMS / "halfwise", "evaluate", "mine.py:build", "--metric=mine.py:slow", *EXACT, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as job:
        while job.poll() is None and not (Path("calls").exists() and Path("calls").stat().st_size > 4):
            time.sleep(0.05)
        job.send_signal(signal.SIGINT)
        report = json.loads(job.stdout.read())
    assert job.returncode not in (0, 1) and not report["complete"] and 16 <= report["samples"] < report["of"] == 203


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metric=bleu"], "no metric named 'bleu'"),
        (["--require=kl<0.1"], "no requirement"),
        (["--require=close>=1"], "no metric named 'close'"),
        (["--samples=0"], "whole number"),
        (["--column=text=a"], "--data"),
    ],
)
def test_a_bad_measure_is_refused_before_the_model_is_loaded(options, words):
    Path("mine.py").write_text("raise SystemExit('loaded')")
    assert words in complaint("evaluate", "mine.py:build", *options)


@pytest.mark.parametrize("seed", range(20))
def test_word_errors_are_jiwers(seed):
    chance = random.Random(seed)
    truth, heard = (chance.choices(WORDS[:4], k=chance.randint(least, 12)) for least in (1, 0))
    assert edit_distance(truth, heard) == round(jiwer.wer(" ".join(truth), " ".join(heard)) * len(truth))


@pytest.mark.parametrize("classes", [7, 2048, 2049, 5000])
def test_the_top_class_is_the_first_of_the_largest(classes):
    scores = torch.randint(400, (300, classes)).float()
    scores[0, -1], scores[1] = 400, -math.inf
    assert torch.equal(_top(scores), scores.argmax(1))
