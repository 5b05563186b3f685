#!/usr/bin/env python3
"""Times our Hessian traces beside BackPACK's exact diagonal and Hutchinson's method in PyTorch.

    traces.py [--lip target/debug/lip]

Needs `pip install torch safetensors numpy backpack-for-pytorch`.
"""

import argparse
import gzip
import json
import math
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import networks
import numpy as np
import torch
import torch.nn.functional as F
from backpack import backpack, extend
from backpack.extensions import DiagGGNExact
from safetensors.torch import load_file, save_file
from timings import BATCH, median_ms
from torch import Tensor, nn

WIDTH, IMAGES, PROBES, SEEDS = 14, 4096, 100, 20
ASSETS = Path(__file__).parents[1] / "training/assets"


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def exact_diagonal(lip: str) -> None:
    sizes = [3, WIDTH, 2 * WIDTH, 4 * WIDTH, 8 * WIDTH]
    layers = []
    for stage, pool in enumerate([None, 2, 2, 8]):
        layers += [nn.Conv2d(sizes[stage], sizes[stage + 1], 3, padding=1), nn.ReLU()]
        layers += [nn.AvgPool2d(pool)] if pool else []
    model, loss = extend(nn.Sequential(*layers, nn.Flatten(), nn.Linear(sizes[4], 10))), extend(nn.CrossEntropyLoss())
    x, y = torch.randn(BATCH, 3, 32, 32), torch.randint(10, (BATCH,))

    def step() -> None:
        with backpack(DiagGGNExact()):
            loss(model(x), y).backward()

    peer, ours = median_ms(step, "cpu", 1), json.loads(run(lip, "bench", f"trace:convnet:{WIDTH}"))["ms"]
    print(f"Exact, {BATCH} images: BackPACK {peer:.0f} ms, ours {ours:.1f} ms, ratio {peer / ours:.1f}")


def noisy_images() -> tuple[Tensor, Tensor]:
    def read(name: str, header: int) -> Tensor:
        content = gzip.decompress((ASSETS / f"train-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    x, y = read("images-idx3", 16).view(-1, 1, 8, 8)[:IMAGES].float(), read("labels-idx1", 8)[:IMAGES].long()
    y[::5] = (y[::5] + torch.randint(1, 10, y[::5].shape)) % 10
    return (x - x.mean()) / x.std(), y


def hutchinson(params: networks.Params, x: Tensor, y: Tensor) -> tuple[float, float]:
    """Seconds for all probes in the best layout and batch size, and their standard error.

    Each batch's gradient graph is built once and serves every probe.
    """
    _, forward = networks.convnet(torch.Generator(), WIDTH, channels=1)

    def quadratic_forms(count: int, layout: torch.memory_format, batch: int) -> tuple[float, Tensor]:
        def place(tensor: Tensor) -> Tensor:
            return tensor.clone(memory_format=layout if tensor.dim() == 4 else torch.contiguous_format)

        leaves = {name: place(value).requires_grad_() for name, value in params.items()}
        values, forms = list(leaves.values()), torch.zeros(count, dtype=torch.float64)
        probes = [[torch.randint_like(value, 2) * 2 - 1 for value in values] for _ in range(count)]
        start = time.perf_counter()
        for images, labels in zip(x.split(batch), y.split(batch), strict=True):
            loss = F.cross_entropy(forward(leaves, place(images)), labels, reduction="sum") / len(x)
            gradient = torch.autograd.grad(loss, values, create_graph=True)
            for index, probe in enumerate(probes):
                product = torch.autograd.grad(gradient, values, probe, retain_graph=True)
                forms[index] += sum((a * b).sum() for a, b in zip(product, probe, strict=True))
        return time.perf_counter() - start, forms

    variants = [(layout, batch) for layout in (torch.contiguous_format, torch.channels_last) for batch in (128, 512)]
    seconds, forms = quadratic_forms(PROBES, *min(variants, key=lambda variant: quadratic_forms(3, *variant)[0]))
    return seconds, forms.std().item() / math.sqrt(PROBES)


def estimated(lip: str, folder: Path) -> None:
    x, y = noisy_images()
    save_file({"x": x, "y": y}, data := folder / "data.safetensors")
    network = ["--network", f"convnet:{WIDTH},init=he", "--data", data]
    print(run(lip, "train", *network, "--rate", 0.02, "--epochs", 400, "--out", folder).splitlines()[0])

    def trace(*options: object) -> tuple[float, Any]:
        start = time.perf_counter()
        weights = ["--weights", folder / "weights.safetensors"]
        found = run(lip, "measure", *network, *weights, "--metrics", "hessian_trace", "--json", *options)
        return time.perf_counter() - start, json.loads(found)["hessian_trace"]["value"]

    exact = trace("--trace", "exact")[1]
    times, values = zip(*[trace("--seed", seed) for seed in range(SEEDS)], strict=True)
    ours, our_error = statistics.median(times), math.sqrt(statistics.fmean((value - exact) ** 2 for value in values))
    peer, peer_error = hutchinson(load_file(folder / "weights.safetensors"), x, y)
    print(f"Estimated, {IMAGES} images: Hutchinson {peer:.1f} s with error {peer_error / exact:.2%}, ", end="")
    print(f"ours {ours:.3f} s with error {our_error / exact:.2%}, ratio {peer / ours:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lip", default="target/debug/lip")
    args = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.manual_seed(0)
    exact_diagonal(args.lip)
    with tempfile.TemporaryDirectory() as scratch:
        estimated(args.lip, Path(scratch))
