"""Keeps transformers from running the code in which an exported folder carries its plan. See docs/formats.md."""

import functools
from typing import Any

_MODULE = "halfwise_plan."
_DISPLACED = "WithoutPlan"


def _remove_entries(config: dict[str, Any]) -> None:
    if isinstance(entries := config.get("auto_map"), dict):
        own = {key.removesuffix(_DISPLACED): x for key, x in entries.items() if not str(x).startswith(_MODULE)}
        config["auto_map"] = own
        if not own:
            del config["auto_map"]


@functools.cache
def ignore_plan_code() -> None:
    """Has transformers read every configuration as it was before an export, for the rest of this process.

    Halfwise applies the plan itself, from the weights' metadata. Trust in a model's own code would otherwise run the
    plan's code too, from any loader that reads the configuration, such as a tokenizer's.
    """
    from transformers import PretrainedConfig

    read = PretrainedConfig.get_config_dict.__func__

    @functools.wraps(read)
    def get_config_dict(cls: Any, *args: Any, **kwargs: Any) -> Any:
        config, unused = read(cls, *args, **kwargs)
        _remove_entries(config)
        return config, unused

    PretrainedConfig.get_config_dict = classmethod(get_config_dict)
