#!/usr/bin/env python3
"""Checks and times `lip measure --pretrained` beside PyTorch, on a folder of images.

    pretrained.py MODEL_FOLDER IMAGE_FOLDER [--lip target/debug/lip] [--hessian FILE]

PyTorch's side is timm's or Transformers' own model and preprocessing. Its norms come from ARPACK on products with the
Jacobian, and its time from 40 of the 1,000 backward passes that a full Jacobian takes, in the best of two batch sizes.
--hessian writes a direction and its Hessian product, for `cargo run --example pretrained`.
Needs `pip install torch torchvision timm transformers scipy`.
"""

import argparse
import csv
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

SIDE, TIMED_PASSES, CHECKED_IMAGES = 224, 40, 2

Forward = Callable[[Tensor], Tensor]


def load(folder: Path) -> tuple[nn.Module, Forward, Callable[[Image.Image], Tensor]]:
    config = json.loads((folder / "config.json").read_text())
    if "pretrained_cfg" in config:
        import timm

        model = timm.create_model(config["architecture"], num_classes=config["num_classes"])
        model.load_state_dict(load_file(folder / "model.safetensors"))
        return (
            model.eval(),
            model,
            timm.data.create_transform(**timm.data.resolve_data_config(config["pretrained_cfg"])),
        )
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return model.eval(), lambda x: model(x).logits, lambda image: processor(image, return_tensors="pt").pixel_values[0]


def jacobian_norm(forward: Forward, image: Tensor) -> float:
    x = image[None].clone().requires_grad_()
    with sdpa_kernel(SDPBackend.MATH):
        logits = forward(x)
    probe = torch.zeros_like(logits, requires_grad=True)
    (pulled,) = torch.autograd.grad(logits, x, probe, create_graph=True)

    def gram_product(vector: Any) -> Any:  # noqa: ANN401
        (back,) = torch.autograd.grad(logits, x, torch.tensor(vector).float().view_as(logits), retain_graph=True)
        return torch.autograd.grad(pulled, probe, back, retain_graph=True)[0].double().numpy()

    operator = LinearOperator((logits.numel(),) * 2, gram_product, dtype=float)
    return float(eigsh(operator, 1, ncv=10, tol=1e-4, return_eigenvectors=False)[0] ** 0.5)


def seconds_for_a_jacobian(forward: Forward, images: Tensor) -> float:
    def seconds(batch: int) -> float:
        x = images[:1].repeat(batch, 1, 1, 1).contiguous(memory_format=torch.channels_last).requires_grad_()
        logits = forward(x)
        torch.autograd.grad(logits[:, 0].sum(), x, retain_graph=True)
        start = time.perf_counter()
        for row in range(TIMED_PASSES // batch):
            torch.autograd.grad(logits[:, row].sum(), x, retain_graph=True)
        return float((time.perf_counter() - start) / TIMED_PASSES * logits.shape[1])

    return min(seconds(1), seconds(8))


def write_hessian_product(model: nn.Module, forward: Forward, images: Tensor, path: Path) -> None:
    vector = {name: torch.randn(weight.shape) for name, weight in model.requires_grad_().named_parameters()}

    def product(dtype: torch.dtype) -> list[Tensor]:
        weights = list(model.to(dtype).parameters())
        loss = F.cross_entropy(forward(images.to(dtype)), torch.arange(len(images)))
        gradient = torch.autograd.grad(loss, weights, create_graph=True)
        return [part.float() for part in torch.autograd.grad(gradient, weights, [v.to(dtype) for v in vector.values()])]

    single, double = product(torch.float32), product(torch.float64)
    flat = [torch.cat([part.flatten() for part in parts]) for parts in (single, double)]
    print(f"PyTorch's float32 Hessian product is off from its float64 by {flat[0].dist(flat[1]) / flat[1].norm():.1e}")
    tensors = {"x": images} | {f"vector.{name}": value for name, value in vector.items()}
    save_file(tensors | {f"product.{name}": v.contiguous() for name, v in zip(vector, double, strict=True)}, path)


def resize_into(folder: Path, images: Path, model: Path) -> None:
    """Leaves neither side any resizing to do. Resizers differ by a level in a few pixels, and that moves the norms."""
    path = model / "preprocessor_config.json"
    config = json.loads(path.read_text()) if path.exists() else json.loads((model / "config.json").read_text())
    side = int(SIDE / config.get("pretrained_cfg", config).get("crop_pct", 1))
    for file in images.iterdir():
        Image.open(file).convert("RGB").resize((side, side)).save(folder / f"{file.stem}.png")


def compare(args: argparse.Namespace, scratch: Path) -> None:
    resize_into(scratch, args.images, args.model)
    table, start = scratch / "samples.csv", time.perf_counter()
    options = ["--pretrained", args.model, "--data", scratch, "--metrics", "lipschitz", "--per-sample", table]
    subprocess.run([args.lip, "measure", *options], check=True)
    elapsed, rows = time.perf_counter() - start, list(csv.DictReader(table.read_text().splitlines()))
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6

    model, forward, preprocess = load(args.model)
    model.requires_grad_(False)
    images = torch.stack([preprocess(Image.open(row["file"]).convert("RGB")) for row in rows[:CHECKED_IMAGES]])
    for row, image in zip(rows, images, strict=False):
        ours, theirs = float(row["lipschitz"]), jacobian_norm(forward, image)
        print(f"{Path(row['file']).name}: PyTorch {theirs:.6g}, ours {ours:.6g}, off by {abs(ours / theirs - 1):.1e}")
    ours, theirs = elapsed / len(rows), seconds_for_a_jacobian(forward, images)
    print(f"For each of {len(rows)} images: PyTorch {theirs:.1f} s, ours {ours:.2f} s in {memory:.1f} GB, ", end="")
    print(f"ratio {theirs / ours:.0f}")
    if args.hessian:
        write_hessian_product(model, forward, images, args.hessian)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--lip", default="target/debug/lip")
    parser.add_argument("--hessian", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))
