"""Makes batches and a loss for a transformers or timm model, with the model's own tokenizer or processor."""

import functools
import inspect
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from halfwise.base.user_code import describe
from halfwise.data import samples
from halfwise.data.input_files import read_inputs, refuse_unknown, split_batches
from halfwise.data.loaders import TARGET_NAMES
from halfwise.data.own_batches import OwnBatches
from halfwise.data.preprocessors import (
    BATCH_SIZE,
    IGNORED_LABEL,
    PicturePreprocessor,
    Preprocessor,
    SoundPreprocessor,
    Task,
    TextPreprocessor,
)
from halfwise.errors import HalfwiseError
from halfwise.io.hub_files import Repository
from halfwise.io.tensor_files import Tensors
from halfwise.live.stand_in import StandIn, StandingIn
from halfwise.live.workloads import Workload
from halfwise.reading.messages import Needs
from halfwise.runtime import cast_floats, is_convertible
from halfwise.sources.given_inputs import with_inputs
from halfwise.sources.request import Request

_LARGE_PICTURES_BUILT_IN = 2
_TOKENIZER_FILES = ["tokenizer*", "vocab*", "*.model", "*.spm", "*.tiktoken"]
_KINDS = {"input_ids": "text", "pixel_values": "image", "input_values": "audio", "input_features": "audio"}
_ANY_LENGTH = 2**20


def _is_for_task(model: Any, task: str) -> bool:
    from transformers.models.auto import modeling_auto

    for names in getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").values():
        if type(model).__name__ in (names if isinstance(names, tuple) else (names,)):
            return True
    # A repository's own classes are in none of those tables.
    own = getattr(model.config, "auto_map", {})
    return any(
        key.lower() == "automodelfor" + task.replace("_", "").lower() and own[key].endswith("." + type(model).__name__)
        for key in own
    )


def _has_classes(model: Any, *kinds: str) -> bool:
    """Whether the model chooses one of several classes, for each sample or token."""
    is_single = model.config.num_labels > 1 and model.config.problem_type in (None, "single_label_classification")
    return is_single and any(_is_for_task(model, f"{kind}_CLASSIFICATION") for kind in kinds)


def task_of(model: Any) -> Task:
    if _has_classes(model, "SEQUENCE", "IMAGE", "AUDIO"):
        return "classes"
    if model.config.is_encoder_decoder:
        return "seq2seq" if model.can_generate() else "other"
    if _is_for_task(model, "MASKED_LM") and not getattr(model.config, "is_decoder", False):
        return "masked"
    if model.main_input_name == "input_ids" and (_is_for_task(model, "CAUSAL_LM") or model.can_generate()):
        return "causal"
    return "ctc" if _is_for_task(model, "CTC") else "other"


def _needs_of(model: Any, task: Task) -> Needs:
    kind = _KINDS[model.main_input_name]
    roles = [kind, *["target"] * (task in ("causal", "seq2seq", "ctc")), *["label"] * (task == "classes")]
    if kind == "text":  # a model without a head embeds one text at a time
        roles += ["messages", *["text_pair"] * (model.base_model is not model)]
    names = model.config.id2label if task == "classes" else {}
    return Needs(tuple(roles), tuple(str(names[index]) for index in sorted(names)))


def _text_preprocessor(model: Any, task: Task, tokenizer: Any, folder: Path) -> TextPreprocessor:
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    config = model.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or -1
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (reserved := getattr(table, "padding_idx", None)) is not None:  # positions then begin after it
        positions -= reserved + 1
    usual = int(min(tokenizer.model_max_length, _ANY_LENGTH))
    if (settings := folder / "sentence_bert_config.json").is_file():
        usual = json.loads(settings.read_bytes()).get("max_seq_length") or usual
    # A decoder that classifies finds each row's last token by the padding's id.
    can_pad = task != "classes" or getattr(config, "pad_token_id", None) is not None
    needs = _needs_of(model, task)
    return TextPreprocessor(task, needs, tokenizer, positions if positions > 0 else _ANY_LENGTH, usual, can_pad)


def _noise(model: Any) -> Tensors:
    config, name = model.config, model.main_input_name
    generator = torch.Generator().manual_seed(0)
    if name == "input_ids":
        length = min(16, getattr(config, "max_position_embeddings", 16))
        return {name: torch.randint(config.vocab_size, (BATCH_SIZE, length), generator=generator)}
    if name == "pixel_values":
        size = getattr(config, "image_size", 224)
        shape = [getattr(config, "num_channels", 3), *([size, size] if isinstance(size, int) else size)]
    else:
        shape = [16000] if name == "input_values" else [config.num_mel_bins, 2 * config.max_source_positions]
    return {name: torch.randn(BATCH_SIZE, *shape, generator=generator)}


def _preprocessor(model: Any, repository: Repository, folder: Path, request: Request) -> Preprocessor | None:
    """Returns None for a folder that holds no tokenizer or processor."""
    import transformers

    name = repository.name
    # A text encoder of a diffusers pipeline has its tokenizer in a folder beside it.
    beside = Path(name).resolve().parent / Path(name).resolve().name.replace("text_encoder", "tokenizer")
    name = str(beside) if Path(name).is_dir() and beside.is_dir() else name

    @functools.cache
    def load(kind: str = "AutoTokenizer") -> Any:
        return getattr(transformers, kind).from_pretrained(
            name, revision=repository.commit, trust_remote_code=request.trust_remote_code
        )

    if model.main_input_name not in _KINDS:
        raise HalfwiseError(f"{name} takes {model.main_input_name}, for which there are no samples. Give --inputs.")
    kind, task = _KINDS[model.main_input_name], task_of(model)
    needed = _TOKENIZER_FILES if kind == "text" else ["*processor_config.json"]
    if Path(name).is_dir() and not any(any(Path(name).glob(pattern)) for pattern in needed):
        if request.data:
            raise HalfwiseError(f"{name} holds no tokenizer or processor for --data. Save one there, or give --inputs.")
        return None
    if kind == "text":
        return _text_preprocessor(model, task, load(), folder)
    if kind == "image":
        processor = load("AutoImageProcessor")
        return PicturePreprocessor(
            task, _needs_of(model, task), lambda x: dict(processor(x, return_tensors="pt")), load
        )
    extractor = load("AutoFeatureExtractor")
    needs = replace(_needs_of(model, task), sampling_rate=extractor.sampling_rate)
    return SoundPreprocessor(task, needs, extractor, load)


def _own_inputs(model: Any, path: Path) -> Tensors:
    """Reads the arrays of `--inputs`, in the dtypes that a tokenizer or a processor would give."""
    arrays = {"labels" if name in TARGET_NAMES else name: x for name, x in read_inputs(path).items()}
    refuse_unknown(path, arrays, [name for name in inspect.signature(model.forward).parameters if name != "kwargs"])
    dtypes = {name: model.dtype if is_convertible(x) else torch.int64 for name, x in arrays.items()}
    return {name: x if x.dtype == torch.bool else x.to(dtypes[name]) for name, x in arrays.items()}


def _cross_entropy_of_logits(output: Any, target: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(output["logits"].flatten(0, -2), target.flatten())


def _ctc_loss(blank: int, output: Any, target: torch.Tensor) -> torch.Tensor:
    scores = output["logits"].log_softmax(-1).transpose(0, 1)
    lengths = (target != IGNORED_LABEL).sum(-1)
    return functional.ctc_loss(scores, target.clamp(min=0), torch.full_like(lengths, len(scores)), lengths, blank)


def _transcripts(logits: list[torch.Tensor], blank: int) -> list[torch.Tensor]:
    """Decodes each batch greedily, as CTC does. The rows are padded to the number of frames."""
    batches = [torch.full(scores.shape[:2], IGNORED_LABEL) for scores in logits]
    for rows, scores in zip(batches, logits, strict=True):
        for row, frames in zip(rows, scores.argmax(-1), strict=True):
            tokens = frames.unique_consecutive()
            tokens = tokens[tokens != blank]
            row[: len(tokens)] = tokens
    return batches


def _add_generated_labels(model: Any, batches: list[Tensors]) -> None:
    settings = {"max_new_tokens": 16, "use_cache": True, "do_sample": False, "return_dict_in_generate": True}
    made = [model.generate(**batch, **settings)["sequences"][:, 1:] for batch in batches]
    length = max(labels.shape[1] for labels in made)  # one shape needs one set of traces
    for batch, labels in zip(batches, made, strict=True):
        batch["labels"] = functional.pad(labels, (0, length - labels.shape[1]), value=IGNORED_LABEL)


def _own_loss(model: Any, batches: list[Tensors], notes: list[str]) -> tuple[Any, Any]:
    """Adds to the batches the labels that the model's own loss takes, and returns (None, None).

    For CTC and detection it returns a loss function and its targets, so that a .pt2 export takes no labels.
    """
    config = model.config
    if "labels" in batches[0]:
        return None, None
    classifies = _has_classes(model, "SEQUENCE", "TOKEN", "IMAGE", "AUDIO")
    try:
        with torch.no_grad(), StandingIn(StandIn(on_cpu=True, cuda_autocast=True)):
            if "decoder_input_ids" in batches[0] and model.can_generate():
                for batch in batches:
                    batch["labels"] = functional.pad(batch["decoder_input_ids"][:, 1:], (0, 1), value=IGNORED_LABEL)
                notes.append("The loss is that of predicting each next token of decoder_input_ids.")
            elif "input_ids" in batches[0] and (
                _is_for_task(model, "CAUSAL_LM") or _is_for_task(model, "SEQ_TO_SEQ_CAUSAL_LM")
            ):
                for batch in batches:
                    padding = batch.get("attention_mask", torch.ones(())) == 0
                    batch["labels"] = batch["input_ids"].masked_fill(padding, IGNORED_LABEL)
                notes += ["The loss is that of repeating the input."] if config.is_encoder_decoder else []
            elif classifies:
                for batch in batches:
                    batch["labels"] = model(**batch).logits.argmax(-1)
                notes.append(samples.OWN_LABELS)
            elif config.is_encoder_decoder and model.can_generate():
                _add_generated_labels(model, batches)
                notes.append(samples.OWN_LABELS)
            elif _is_for_task(model, "CTC"):
                notes.append(samples.OWN_LABELS)
                blank = config.pad_token_id or 0
                return functools.partial(_ctc_loss, blank), _transcripts([model(**x).logits for x in batches], blank)
            elif _is_for_task(model, "OBJECT_DETECTION"):
                notes.append(
                    "The samples have no boxes, so the loss is the cross-entropy of each query against the stored "
                    "model's own top prediction."
                )
                return _cross_entropy_of_logits, [model(**batch).logits.argmax(-1) for batch in batches]
            elif config.is_encoder_decoder and "input_ids" in batches[0]:
                for batch in batches:
                    batch.setdefault("decoder_input_ids", batch["input_ids"].clone())
    except (RuntimeError, ValueError, IndexError) as error:
        raise HalfwiseError(f"The model fails on these inputs in plain PyTorch, at {describe(error)}") from error
    return None, None


def transformers_workload(
    model: Any, repository: Repository, folder: Path, request: Request, notes: list[str]
) -> Workload:
    """Returns the model with the batches of a watched run and its loss. `folder` holds its configuration."""
    options, files = request.data_options(), list[str]()
    data: Preprocessor | OwnBatches | None = (
        None if request.inputs else _preprocessor(model, repository, folder, request)
    )
    if isinstance(data, Preprocessor):
        watched = samples.watched_samples(options, data.needs, notes)
        is_built_in = not options.data and not options.samples
        if is_built_in and isinstance(data, PicturePreprocessor) and data.is_large(watched.samples[0]):
            del watched.samples[_LARGE_PICTURES_BUILT_IN:], watched.choice.used[_LARGE_PICTURES_BUILT_IN:]
        batches = cast_floats(data.watched(watched.samples, options, notes), model.dtype)
        choice, files = watched.choice, watched.files()
    else:
        notes.append(f"The inputs are those of {request.inputs.name}." if request.inputs else samples.NOISE)
        arrays = _own_inputs(model, request.inputs) if request.inputs else cast_floats(_noise(model), model.dtype)
        data = OwnBatches(split_batches(arrays, options.batch_size or BATCH_SIZE), None, model.forward, False, options)
        own, choice = data.watched(notes)
        batches = [dict(batch.inputs) for batch in own]
    workload = Workload.of(model, batches, *_own_loss(model, batches, notes), notes=notes)
    if samples.OWN_LABELS in notes and isinstance(data, Preprocessor) and watched.samples[0].target is not None:
        workload.notes[notes.index(samples.OWN_LABELS)] = "The loss is that of the stored model's own transcripts."
    return replace(workload, data=data, choice=choice, task=task_of(model), folder=folder, read_files=files)


def _timm_classes(model: Any) -> tuple[str, ...]:
    import timm.data

    count, subset = getattr(model, "num_classes", 0), timm.data.infer_imagenet_subset(model)
    names = model.pretrained_cfg.get("label_names") or []
    names = names or (timm.data.ImageNetInfo(subset).label_descriptions(detailed=False) if subset else [])
    return tuple(map(str, names if len(names) == count else range(count)))


def timm_workload(model: Any, request: Request, notes: list[str]) -> Workload:
    import timm.data

    settings, classes = timm.data.resolve_model_data_config(model), _timm_classes(model)
    options, loss = request.data_options(), functional.cross_entropy if classes else None
    task: Task = "classes" if classes else "other"
    if request.inputs:
        target = torch.zeros(BATCH_SIZE, dtype=torch.int64) if classes else None
        stand_in = torch.zeros(BATCH_SIZE, *settings["input_size"], dtype=next(model.parameters()).dtype)
        workload = Workload.of(model, stand_in, loss, target, notes=notes)
        return replace(with_inputs(workload, request.inputs, options), task=task)

    transform = timm.data.create_transform(**settings)
    needs = Needs(("image", *["label"] * bool(classes)), classes)
    data = PicturePreprocessor(task, needs, lambda x: {"pixel_values": torch.stack([*map(transform, x)])})
    watched = samples.watched_samples(options, needs, notes)
    batches = data.watched(watched.samples, options, notes)
    if classes and "labels" not in batches[0]:
        notes.append(samples.OWN_LABELS)
        with torch.no_grad():
            batches = [batch | {"labels": model(batch["pixel_values"]).argmax(-1)} for batch in batches]
    targets = [batch["labels"] for batch in batches] if classes else None
    workload = Workload.of(model, [batch["pixel_values"] for batch in batches], loss, targets, notes=notes)
    return replace(workload, data=data, choice=watched.choice, task=task, read_files=watched.files())
