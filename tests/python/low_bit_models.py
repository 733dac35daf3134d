"""Small models for the tests of low-bit formats, and the values that the compressed-tensors library gives them."""

import string
from pathlib import Path

import tokenizers
import torch
import transformers
from compressed_tensors.quantization import QuantizationArgs, fake_quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file

from driving import answer, rule_options

EXACT = ("--device=cpu", "--exact")
TOKENS = torch.randint(3, 90, (2, 12), generator=torch.Generator().manual_seed(1))
SENTENCES = [
    f"Line {n} tells of {n * n} boats that left the harbour before the {n}th bell had rung." for n in range(10, 22)
]


def saved(model, dtype=torch.bfloat16, **inputs):
    """Saves a model as the folder `model` with a tokenizer of letters, and its inputs beside it."""
    model.to(dtype).save_pretrained("model")
    letters = {letter: index for index, letter in enumerate(["<pad>", "<s>", "</s>", *string.printable[:96]])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="<pad>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained("model")
    save_file(inputs or {"input_ids": TOKENS}, "inputs.safetensors")
    Path("lines.txt").write_text("\n".join(SENTENCES))
    return "model"


def llama(dtype=torch.bfloat16, **options):
    sizes = {"vocab_size": 100, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=1, **options)
    return saved(transformers.LlamaForCausalLM(config), dtype)


def shown(rules, *options):
    """Runs the folder `model`, saves the plan, and returns the report and the first batch's logits."""
    samples = () if "--data" in options else ("--inputs", "inputs.safetensors")
    saving = ("--save-outputs", "outputs.safetensors", "--save-plan", "plan.json", "--no-fixes")
    report = answer("run", "model", *rule_options(rules), *EXACT, *samples, *saving, *options)
    assert report["verified"], report["verification"]
    return report, next(x.clone() for _, x in sorted(load_file("outputs.safetensors").items()) if x.dim() > 1)


def loaded(folder, auto=transformers.AutoModelForCausalLM):
    model, misfits = auto.from_pretrained(folder, output_loading_info=True)
    assert not any(misfits.values()), misfits
    return model


def logits_of(folder, tokens=TOKENS):
    with torch.no_grad():
        return loaded(folder)(tokens, use_cache=False).logits


def stored(folder):
    return {name: x for shard in Path(folder).glob("*.safetensors") for name, x in load_file(shard).items()}


def library_values(weight, arguments):
    """Returns a weight as the library quantises it, by the "weights" of a configuration's group."""
    args = QuantizationArgs(**arguments)
    if args.strategy == "block":
        bands = [band.unflatten(1, (-1, 128)) for band in weight.split(128)]
        least, most = (torch.stack([reduce(band, (0, 2)) for band in bands]) for reduce in (torch.amin, torch.amax))
    else:
        groups = weight.unflatten(1, (-1, args.group_size or weight.shape[1]))
        least, most = weight.aminmax() if args.strategy == "tensor" else groups.aminmax(dim=-1)
    overall = generate_gparam(*weight.aminmax()) if args.strategy == "tensor_group" else None
    return fake_quantize(weight, *calculate_qparams(least, most, args, overall), args, overall)
