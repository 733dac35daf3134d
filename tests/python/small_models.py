"""Small models, each with its input, that both runs and exports are tested on."""

import torch
from torch import nn

from driving import Lambda


class Attention(nn.Module):
    """Code that depends on its dtype: a mask constant, a detour through fp32, and a branch for fp16."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)
        self.register_buffer("future", torch.ones(5, 5, dtype=torch.bool).triu(1), persistent=False)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        scores = (q @ k.mT).masked_fill(self.future, torch.finfo(x.dtype).min)
        y = scores.float().softmax(-1).to(x.dtype) @ v
        return {"mixed": y.clamp(-0.5, 0.5) if x.dtype == torch.float16 else y, "best": scores.argmax(-1)}


def language_model():
    def code(self, ids):
        x = self.embed(ids)
        for _ in range(2):
            result = self.attention(self.norm(x))
            x = x + result["mixed"]
        return self.head(self.encoder(x)), result["best"]

    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = Lambda(code, embed=nn.Embedding(20, 8), norm=nn.LayerNorm(8), attention=Attention(), encoder=encoder)
    model.head = nn.Linear(8, 20)
    model.head.weight = model.embed.weight
    return model.eval(), torch.randint(20, (2, 5))


def image_model():
    def code(self, x):
        y = self.stem(x)
        self.again(y)
        y += self.conv(y)
        return self.pool(y).flatten(1)

    stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    model = Lambda(code, stem=stem, relu=nn.ReLU(True), conv=nn.Conv2d(4, 4, 3, padding=1), pool=nn.MaxPool2d(2))
    model.again = model.relu
    return model.eval().to(memory_format=torch.channels_last), torch.randn(2, 3, 8, 8)


def values_outside_arguments():
    """Values that reach other modules through an attribute and through a list that the callee fills."""

    def keep(self, x, features):
        features.append(x * 3)
        self.kept = (x.clamp(-1, 1) if x.dtype == torch.bfloat16 else x).sin()
        return x.cos()

    def code(self, x):
        features = []
        y = self.first(x, features)
        with torch.no_grad():
            z = self.second(y)
        return z * self.first.kept + features[0] + torch.tensor(0.1, dtype=x.dtype), y[y > 0.5].sum()

    return Lambda(code, first=Lambda(keep), second=nn.Linear(4, 4)).eval(), torch.randn(3, 4)


def mixed_as_stored():
    """The tie takes `twin` along with `c`, and `a` returns its own dtype unless a rule reaches it or the root."""

    def code(self, x):
        y = self.a(x)
        return y, self.twin(self.c(self.b(y.float())))

    model = Lambda(code, b=nn.Linear(4, 4), a=nn.Linear(4, 4).half(), c=nn.Linear(4, 4), twin=nn.Linear(4, 4))
    model.twin.weight = model.c.weight
    return model.eval(), torch.randn(3, 4).half()
