"""Makes batches and a loss for a transformers model, with the model's own tokenizer or processor."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from halfwise.base.user_code import describe
from halfwise.data import samples
from halfwise.data.input_files import read_inputs, refuse_unknown, split_batches
from halfwise.data.loaders import TARGET_NAMES
from halfwise.errors import HalfwiseError
from halfwise.io.hub_files import Repository
from halfwise.io.tensor_files import Tensors
from halfwise.live.stand_in import WideProducts
from halfwise.runtime import is_convertible

BATCH_SIZE = 2
MAX_TOKENS = 128
IGNORED_LABEL = -100

# Detectors take pictures 15 times the size of a classifier's.
_LARGE_PICTURE = 512 * 512
_LARGE_PICTURES_BUILT_IN = 2
_TOKENIZER_FILES = ["tokenizer*", "vocab*", "*.model", "*.spm", "*.tiktoken"]

Preprocessor = Callable[[str], Any]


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


def _tokens(model: Any, load: Preprocessor, data: Path | None, notes: list[str]) -> list[Tensors]:
    lines = samples.texts(data, notes)
    tokenizer = load("AutoTokenizer")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    limit = min(MAX_TOKENS, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", MAX_TOKENS))
    inputs = dict(tokenizer(lines, padding=True, truncation=True, max_length=limit, return_tensors="pt"))
    if inputs["input_ids"].shape[1] == limit:
        notes.append(f"Samples are cut at {limit} tokens.")

    if _is_for_task(model, "MASKED_LM") and tokenizer.mask_token_id is not None and not model.config.is_encoder_decoder:
        ids = inputs["input_ids"]
        hidden = (torch.arange(ids.shape[1]) % 5 == 1) & (inputs["attention_mask"] != 0)
        inputs["labels"] = ids.masked_fill(~hidden, IGNORED_LABEL)
        inputs["input_ids"] = ids.masked_fill(hidden, tokenizer.mask_token_id)
        notes.append("The loss is that of guessing every fifth token.")
    return split_batches(inputs, BATCH_SIZE)


def _pixels(model: Any, load: Preprocessor, data: Path | None, notes: list[str]) -> list[Tensors]:
    pictures = samples.images(data, notes)
    processor = load("AutoImageProcessor")
    large = processor(pictures[:1], return_tensors="pt")["pixel_values"].shape[-2:].numel() > _LARGE_PICTURE
    if large and data is None:
        pictures = pictures[:_LARGE_PICTURES_BUILT_IN]
    return split_batches(dict(processor(pictures, return_tensors="pt")), 1 if large else BATCH_SIZE)


def _sounds(model: Any, load: Preprocessor, data: Path | None, notes: list[str]) -> list[Tensors]:
    extractor = load("AutoFeatureExtractor")
    sounds = samples.recordings(data, extractor.sampling_rate, notes)
    # Whisper's extractor pads to the one length that its model takes, and the others must be asked.
    padding = {} if hasattr(extractor, "n_samples") else {"padding": True}
    return split_batches(
        dict(extractor(sounds, sampling_rate=extractor.sampling_rate, return_tensors="pt", **padding)), 1
    )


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


def sample_batches(
    model: Any, repository: Repository, data: Path | None, trust_remote_code: bool, notes: list[str]
) -> list[Tensors]:
    import transformers

    name = repository.name
    # A text encoder of a diffusers pipeline has its tokenizer in a folder beside it.
    beside = Path(name).resolve().parent / Path(name).resolve().name.replace("text_encoder", "tokenizer")
    name = str(beside) if Path(name).is_dir() and beside.is_dir() else name

    def load(kind: str) -> Any:
        return getattr(transformers, kind).from_pretrained(
            name, revision=repository.commit, trust_remote_code=trust_remote_code
        )

    makers = {"input_ids": _tokens, "pixel_values": _pixels, "input_values": _sounds, "input_features": _sounds}
    if model.main_input_name not in makers:
        raise HalfwiseError(f"{name} takes {model.main_input_name}, for which there are no samples. Give --inputs.")
    needed = _TOKENIZER_FILES if model.main_input_name == "input_ids" else ["*processor_config.json"]
    if Path(name).is_dir() and not any(any(Path(name).glob(pattern)) for pattern in needed):
        if data is not None:
            raise HalfwiseError(f"{name} holds no tokenizer or processor for --data. Save one there, or give --inputs.")
        notes.append(samples.NOISE)
        batches = [_noise(model)]
    else:
        batches = makers[model.main_input_name](model, load, data, notes)
    return [{key: x.to(model.dtype) if is_convertible(x) else x for key, x in batch.items()} for batch in batches]


def own_inputs(model: Any, path: Path) -> Tensors:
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


def own_loss(model: Any, batches: list[Tensors], notes: list[str]) -> tuple[Any, Any]:
    """Adds to the batches the labels that the model's own loss takes, and returns (None, None).

    For CTC and detection it returns a loss function and its targets, so that a .pt2 export takes no labels.
    """
    config = model.config
    if "labels" in batches[0]:
        return None, None
    classifies = any(_is_for_task(model, f"{kind}_CLASSIFICATION") for kind in ("SEQUENCE", "TOKEN", "IMAGE", "AUDIO"))
    classifies = classifies and config.num_labels > 1 and config.problem_type in (None, "single_label_classification")
    try:
        with torch.no_grad(), WideProducts():
            if "input_ids" in batches[0] and (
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
