"""Puts a PEFT adapter on its base model, as layers of its own or merged into the weights."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from halfwise.base.user_code import quiet
from halfwise.errors import HalfwiseError, listing
from halfwise.io.folder_weights import ADAPTER_CONFIG, ADAPTER_PREFIX, ADAPTER_WEIGHTS, default_weights
from halfwise.io.hub_files import Repository
from halfwise.io.origins import SIDE_FILES, Origin, side_files
from halfwise.io.tensor_files import Tensors, read_tensors, reading
from halfwise.sources.adapter_merging import Merging, changed_tensors, state_of
from halfwise.sources.request import Request

_HEADS = {
    "CAUSAL_LM": "CAUSAL_LM",
    "SEQ_2_SEQ_LM": "SEQ_TO_SEQ_CAUSAL_LM",
    "SEQ_CLS": "SEQUENCE_CLASSIFICATION",
    "TOKEN_CLS": "TOKEN_CLASSIFICATION",
    "QUESTION_ANS": "QUESTION_ANSWERING",
}
"""transformers' name for each of PEFT's task types."""


def _base_of(adapter: Repository, folder: Path, settings: dict[str, Any]) -> Repository:
    """Returns the adapter's own folder if that holds a model, or else the model that its configuration names."""
    if (folder / "config.json").is_file() and default_weights(adapter.file_names(folder)):
        return adapter
    name = settings.get("base_model_name_or_path") or ""
    is_id = name.count("/") == 1 and not name.startswith(("/", ".", "~"))
    # A path is that of the machine that trained the adapter, and the two folders may since have moved together.
    for place in [Path(name).expanduser(), *[folder.absolute().parent / Path(name).name] * (not is_id)]:
        if name and (place / "config.json").is_file():
            return Repository(str(place))
    if not is_id and (not name or "/" in name):
        fault = f"{name} is not here" if name else "is not named"
        raise HalfwiseError(
            f"{adapter.name} holds only an adapter, and its base model {fault}. Put the base model's folder beside "
            f"it, or name that as base_model_name_or_path in {ADAPTER_CONFIG}."
        )
    return Repository.at(name, settings.get("revision") or "")


@dataclass
class Adapter:
    """The adapter in a repository, with the repository of its base model, which may be the same one."""

    repository: Repository
    folder: Path
    settings: dict[str, Any]
    stored: Tensors
    base: Repository
    _config_changes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, repository: Repository, request: Request) -> "Adapter | None":
        """Returns None for a repository with no adapter."""
        file = Path(repository.name, ADAPTER_CONFIG) if repository.is_local() else repository.fetch(ADAPTER_CONFIG)
        names = repository.file_names(file.parent) if file and file.is_file() else []
        weights = next((name for name in ADAPTER_WEIGHTS if name in names), None)
        if not file or not weights:
            if request.adapter in ("keep", "merge"):
                raise HalfwiseError(f"{repository.name} holds no PEFT adapter, so --adapter does not apply.")
            return None
        folder = file.parent if repository.is_local() else repository.download([*SIDE_FILES, weights], weights)
        with reading(file):
            settings = dict(json.loads(file.read_bytes()))
        stored = {} if request.adapter == "drop" else read_tensors(folder / weights)
        return cls(repository, folder, settings, stored, _base_of(repository, folder, settings))

    def preprocessors(self) -> Repository:
        """Returns the repository with the tokenizer or the processor, which training may have changed."""
        has_own = any((self.folder / f"{kind}_config.json").is_file() for kind in ("tokenizer", "preprocessor"))
        return self.repository if has_own else self.base

    def choose_head(self, config: Any) -> None:
        """Gives the base model's configuration the class and the labels that the adapter was trained with."""
        from transformers.models.auto import modeling_auto

        task = _HEADS.get(self.settings.get("task_type") or "")
        wanted = task and getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").get(config.model_type)
        generates = task in ("CAUSAL_LM", "SEQ_TO_SEQ_CAUSAL_LM")
        if not wanted or (generates and not (config.architectures or ["Model"])[0].endswith(("Model", "MaskedLM"))):
            return
        if config.architectures != [wanted]:
            config.architectures = self._config_changes["architectures"] = [wanted]
        ends = ("classifier.weight", "score.weight", "out_proj.weight")
        heads = [len(x) for key, x in self.stored.items() if key.endswith(ends) and "lora_" not in key]
        if task and task.endswith("CLASSIFICATION") and heads and min(heads) != config.num_labels:
            config.num_labels = min(heads)  # the layers before the last one are as wide as the model
            self._config_changes |= {"id2label": config.id2label, "label2id": config.label2id}

    def apply(
        self, model: Any, origin: Origin, stored: Tensors, missing: list[str], merges: bool
    ) -> tuple[Tensors, list[str]]:
        """Changes the model and its origin. Returns what an export stores, and the tensors that still lack values."""
        self._add_tokens(model)
        stored = stored | changed_tensors(model, origin, stored)
        before = state_of(model)
        merging = Merging(model, origin) if merges else None
        wrapper, names = self._load(model)
        if self.base != self.repository:
            origin.notes.append(f"The base model of this adapter is {self.base.name}.")
            own = side_files(self.folder)
            origin.files |= {name: file for name, file in own.items() if name not in ("config.json", "README.md")}
        if merging:
            stored |= merging.merge(wrapper, stored)
            missing = [name for name in missing if name not in origin.names.values()]
            if merging.has_untied:
                model.config.tie_word_embeddings = self._config_changes["tie_word_embeddings"] = False
        else:
            renamed = {x: name for name, x in reversed(state_of(model).items())}
            origin.names = {key: renamed[before[name]] for key, name in origin.names.items()}
            stored |= self._beside(model, origin, stored, names)
            missing = [renamed[before[name]] for name in missing]
        if self._config_changes:
            config = origin.files["config.json"]
            settings = json.loads(config if isinstance(config, bytes) else config.read_bytes()) | self._config_changes
            origin.files["config.json"] = json.dumps(settings, indent=2).encode() + b"\n"
        return stored, missing

    def _load(self, model: Any) -> tuple[Any, dict[str, str]]:
        """Adds the adapter's layers. Returns PEFT's wrapper, and the model's name for each key of the adapter."""
        import peft

        try:
            with quiet():
                if peft.PeftConfig.from_pretrained(str(self.folder)).is_prompt_learning:
                    raise HalfwiseError(
                        f"{self.repository.name} is a learned prompt, which is no part of its model. Return the "
                        "PeftModel from a file.py:function source, or pass --adapter drop."
                    )
                wrapper = peft.PeftModel.from_pretrained(model, str(self.folder), torch_device="cpu")
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise HalfwiseError(
                f"The adapter in {self.repository.name} does not fit {self.base.name}: {cause}\n"
                "Check its base model, or pass --adapter drop."
            ) from error
        model.eval()
        state, live = state_of(model), dict[str, str]()
        for name in state:
            key = ADAPTER_PREFIX + f"{name}.".replace(".default.", ".")[:-1]
            # A saved module may be stored under two keys. DoRA's vectors are modules here, and bare tensors there.
            live |= dict.fromkeys([key, key.replace(".modules_to_save.", "."), key.removesuffix(".weight")], name)
        filled = {state[name] for key, name in live.items() if key in self.stored}
        own = [name for name in state if ".default." in f"{name}." and ".modules_to_save." not in name]
        lacking = [name for name in own if state[name] not in filled]
        unused = [key for key in self.stored if key not in live]
        if unused or lacking:
            fault = f"the model has no place for {listing(unused)}" if unused else f"it lacks {listing(lacking)}"
            raise HalfwiseError(
                f"The adapter in {self.repository.name} does not fit {self.base.name}: {fault}. Check its base "
                "model, or pass --adapter drop."
            )
        return wrapper, {key: live[key] for key in self.stored}

    def _add_tokens(self, model: Any) -> None:
        """Resizes the embeddings for an adapter that was trained with further tokens, and so holds the whole table."""
        tables = [name for name, x in model.named_modules() if isinstance(x, torch.nn.Embedding)]
        for name in tables:
            keys = [f"{ADAPTER_PREFIX}{name}.{end}" for end in ("weight", "base_layer.weight")]
            rows = next((len(self.stored[key]) for key in keys if key in self.stored), 0)
            table = model.get_submodule(name)
            if rows not in (0, len(table.weight)) and table is model.get_input_embeddings():
                model.resize_token_embeddings(rows, mean_resizing=False)
                self._config_changes["vocab_size"] = rows

    def _beside(self, model: Any, origin: Origin, stored: Tensors, names: dict[str, str]) -> Tensors:
        """Adds the adapter's keys to the origin. Returns their tensors, and the base's that the adapter has trained."""
        state, changed = state_of(model), changed_tensors(model, origin, stored)
        trained, of_base = ({state[name] for name in some.values()} for some in (names, origin.names))
        if rewritten := [key for key in changed if state[origin.names[key]] not in trained]:
            raise HalfwiseError(
                f"Loading this adapter rewrites {listing(rewritten)} of its base model, so the two cannot be kept "
                "apart. Pass --adapter merge."
            )
        origin.names |= names
        origin.files[ADAPTER_CONFIG] = self.folder / ADAPTER_CONFIG
        origin.notes.append("The adapter runs as layers of its own, unmerged. See --adapter.")
        return self.stored | changed | {key: state[x].detach() for key, x in names.items() if state[x] in of_base}
