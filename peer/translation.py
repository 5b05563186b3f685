#!/usr/bin/env python3
"""The translation Transformer as torch.nn.Transformer. Run it to write the float64 fixture:

translation.py FILE.safetensors
"""

import math
import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

PADDING, SMOOTHING = 0, 0.1


class Translator(nn.Transformer):  # type: ignore[misc, unused-ignore]
    def __init__(self, width: int, vocabulary: int, depth: int = 6, heads: int = 8) -> None:
        super().__init__(width, heads, depth, depth, 4 * width, dropout=0.0, batch_first=True)
        self.source_embedding, self.target_embedding = nn.Embedding(vocabulary, width), nn.Embedding(vocabulary, width)
        for table in (self.source_embedding, self.target_embedding):
            nn.init.normal_(table.weight, std=width**-0.5)

    def placed(self, vectors: Tensor) -> Tensor:
        _, length, width = vectors.shape
        like = {"dtype": vectors.dtype, "device": vectors.device}
        angles = torch.arange(length, **like)[:, None] * 1e-4 ** (torch.arange(0, width, 2, **like) / width)
        return vectors * math.sqrt(width) + torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    def token_losses(self, batch: Tensor, embedded: Tensor | None = None) -> Tensor:
        """`batch` is N×3×L: the source, the previous tokens and the labels. Padding's loss is 0."""
        source, previous, labels = batch.unbind(1)
        later = torch.ones(batch.shape[2], batch.shape[2], dtype=torch.bool, device=batch.device).triu(1)
        decoded = self(
            self.placed(self.source_embedding(source) if embedded is None else embedded),
            self.placed(self.target_embedding(previous)),
            tgt_mask=later,
            tgt_is_causal=True,
            src_key_padding_mask=source == PADDING,
            memory_key_padding_mask=source == PADDING,
        )
        logits = F.linear(decoded, self.target_embedding.weight).flatten(0, 1)
        losses = F.cross_entropy(
            logits, labels.flatten(), ignore_index=PADDING, label_smoothing=SMOOTHING, reduction="none"
        )
        return losses.view_as(labels)


def fixture() -> dict[str, Tensor]:
    torch.manual_seed(0)
    vocabulary, lengths = 13, [(7, 5), (3, 7), (1, 1), (5, 4), (6, 6)]
    model = Translator(8, vocabulary, depth=2, heads=2)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    names, weights = zip(*model.double().named_parameters(), strict=True)
    batch = torch.randint(1, vocabulary, (len(lengths), 3, 7))
    for sample, (source, target) in zip(batch, lengths, strict=True):
        sample[0, source:], sample[1:, target:] = PADDING, PADDING
    counts = (batch[:, 2] != PADDING).sum(1)
    vector = [torch.randn(weight.shape).double() for weight in weights]

    one_hot = F.one_hot(batch[:, 0], vocabulary).double().requires_grad_()
    embedded = one_hot @ model.source_embedding.weight
    losses = model.token_losses(batch, embedded).sum(1)
    by_one_hot, by_embedded = torch.autograd.grad((losses / counts).sum(), (one_hot, embedded), retain_graph=True)
    gradient = torch.autograd.grad(losses.sum() / counts.sum(), weights, create_graph=True)
    product = torch.autograd.grad(gradient, weights, vector)

    tensors = {"batch": batch[:, :, None], "losses": losses}
    tensors |= {
        "one_hot_norms": by_one_hot.flatten(1).norm(dim=1),
        "embedded_norms": by_embedded.flatten(1).norm(dim=1),
    }
    for prefix, values in {
        "weights": weights,
        "vector": vector,
        "gradient": gradient,
        "hessian_vector": product,
    }.items():
        single = prefix in ("weights", "vector")
        tensors |= {f"{prefix}/{name}": v.float() if single else v for name, v in zip(names, values, strict=True)}
    return {name: value.detach().clone().contiguous() for name, value in tensors.items()}


if __name__ == "__main__":
    from safetensors.torch import save_file

    with sdpa_kernel(SDPBackend.MATH):
        save_file(fixture(), sys.argv[1])
