"""Writes the tour's inputs into the working folder: prompts, and SmolLM2's weights in three forms."""

import json
from pathlib import Path

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

PROMPTS = [
    "What is the capital of Australia?",
    "Name three uses of copper.",
    "Why is the sky blue?",
    "Write one line of Python that reverses a list.",
    "How many days are there in a leap year?",
    "Translate 'good morning' into French.",
    "What does a compiler do?",
    "Give me a tip for sleeping better.",
]

Path("chats.jsonl").write_text(
    "".join(json.dumps({"messages": [{"role": "user", "content": prompt}]}) + "\n" for prompt in PROMPTS)
)
original = Path("smol.safetensors")
original.symlink_to(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))

torch.manual_seed(0)
tuned = load_file(original)
for name, weight in tuned.items():  # as if an adapter of rank 4 had been merged
    if "q_proj" in name or "v_proj" in name:
        weight += 0.003 * torch.randn(len(weight), 4) @ torch.randn(4, weight.shape[1])
torch.save(tuned, "tuned.pt")

Type = gguf.GGMLQuantizationType
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 30)
writer = gguf.GGUFWriter("smol-q.gguf", "llama")
for name, weight in load_file(original).items():
    kind = Type.Q5_1 if "down_proj" in name else Type.Q4_0 if "mlp" in name else Type.Q8_0
    kind = Type.F32 if weight.dim() == 1 else kind
    writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weight.float().numpy(), kind), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
