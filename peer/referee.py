#!/usr/bin/env python3
"""Trains with `lip train` and with PyTorch, from the same weights and batches, and prints both sides' results.

    cargo build -p experiments --bins --examples
    referee.py NETWORK:WIDTH DATA NOISE EPOCHS --data-dir DIR

Needs `pip install torch safetensors numpy`.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networks
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

JACOBIANS = 64


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


def running_losses(
    forward: networks.Forward,
    params: networks.Params,
    data: dict[str, Tensor],
    settings: dict[str, Any],
    fused: bool = False,
) -> Iterator[float]:
    weights = [tensor.requires_grad_() for tensor in params.values()]
    rate, momentum = settings["rate"], settings["momentum"]
    if settings["optimiser"] == "sgd":
        optimiser = torch.optim.SGD(weights, rate, momentum, fused=fused)
    else:
        optimiser = torch.optim.Adam(weights, rate, fused=fused)
    warmup = torch.optim.lr_scheduler.LinearLR(optimiser, 0.1, total_iters=settings["warmup_epochs"])
    for order in data["order"]:
        total = 0.0
        for batch in order.split(settings["batch_size"]):
            loss = F.cross_entropy(forward(params, data["x"][batch]), data["y"][batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(batch)
        warmup.step()
        yield total / len(order)


def jacobian_norms(forward: networks.Forward, params: networks.Params, x: Tensor) -> Tensor:
    """From the dense Jacobians, in float64."""
    exact = {name: tensor.detach().double() for name, tensor in params.items()}
    jacobians = [
        torch.autograd.functional.jacobian(lambda one: forward(exact, one)[0], one[None]) for one in x.double()
    ]
    return torch.linalg.matrix_norm(torch.stack(jacobians).flatten(2), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("network", "data", "noise", "epochs"):
        parser.add_argument(name)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--rate", help="the learning rate, in place of the paper's")
    parser.add_argument("--build", type=Path, default=Path("target/debug"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lip, out, batches, samples = args.build / "lip", *(Path(scratch, name) for name in ("run", "batches", "csv"))
        given = {name: getattr(args, name) for name in ("network", "data", "noise", "epochs", "rate")}
        options = [f"--{name}={value}" for name, value in given.items() if value]
        run(lip, "train", *options, "--data-dir", args.data_dir, "--out", out)
        run(lip, "measure", "--run", out, "--metrics=lipschitz", "--samples", JACOBIANS, "--per-sample", samples)
        run(args.build / "examples/batches", args.data, args.data_dir, args.noise, args.epochs, batches)

        record, data = json.loads((out / "run.json").read_text()), load_file(batches)
        architecture, width = args.network.split(":")
        _, forward = getattr(networks, architecture)(torch.Generator(), int(width), classes=record["data"]["outputs"])
        params = load_file(out / "checkpoints/epoch-0.safetensors")
        losses = zip(record["history"], running_losses(forward, params, data, record["training"]), strict=True)
        for epoch, (ours, theirs) in enumerate(losses, 1):
            print(f"epoch {epoch}: running loss {ours['loss']:.6f}, and {theirs:.6f} in PyTorch", flush=True)

        rows = list(csv.DictReader(samples.read_text().splitlines()))
        x, measured = data["x"][[int(row["sample"]) for row in rows]], [float(row["lipschitz"]) for row in rows]
        norms = [torch.tensor(measured), jacobian_norms(forward, params, x)]
        first, second = (float(values.square().mean().sqrt()) for values in norms)
        print(f"Lipschitz constant on {JACOBIANS} images: {first:.5f}, and {second:.5f} of PyTorch's network")
        dense = jacobian_norms(forward, load_file(out / "weights.safetensors"), x)
        print(f"on our weights, a norm differs from PyTorch's by at most {(norms[0] / dense - 1).abs().max():.1e}")


if __name__ == "__main__":
    main()
