#!/usr/bin/env python3
"""Times a whole command from an empty store, and then the same runs in PyTorch, as processes from start to end.

    cargo build -p experiments --bins --examples
    whole.py fig5 --seeds 0
    whole.py lip train --network convnet:14 --data cifar10 --noise 0.2 --epochs 1 --data-dir DIR

PyTorch trains each run from our first weights, for all of its epochs, in the faster of its two memory layouts. Several
runs go side by side, one a core and longest first. It gets its data ready to use, and measures and draws nothing.
After `lip train`, `lip measure` is timed in the same way on the Lipschitz constant.
Needs `pip install torch safetensors numpy`. It knows the ConvNet, ResNet18 and the MLP, on cross-entropy.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import networks
import timings
import torch
from referee import run, running_losses
from safetensors.torch import load_file
from torch import Tensor

MEASURED_IMAGES = 4096


@dataclass
class Run:
    folder: Path
    batches: Path
    threads: int
    layout: torch.memory_format = torch.contiguous_format
    expected_ms: float = 0

    def __post_init__(self) -> None:
        self.record = json.loads((self.folder / "run.json").read_text())
        self.architecture, _, options = self.record["network"].partition(":")
        width, *options = options.split(",")
        self.width = int(width)
        plain = self.architecture != "vit" and all(option.startswith("init=") for option in options)
        training = self.record["training"]
        if not plain or training["loss"] != "cross-entropy" or training["augment"] or training["weight_decay"]:
            sys.exit(f"there is no peer for {self.folder.name}")

    def prepare(self, build: Path, data_dir: str) -> None:
        data, epochs = self.record["data"], self.record["epochs"]
        size = ["--train-size", data["samples"]]
        run(build / "examples/batches", data["source"], data_dir, data["noise"], epochs, self.batches, *size)
        torch.set_num_threads(self.threads)
        side = load_file(self.batches)["x"].shape[-1]
        case = f"train:{self.architecture}:{self.width}:{data['outputs']}:{side}"
        step = timings.time_case(case, argparse.Namespace(device="cpu", compile=False, seconds=0.1))
        if step["variants"].get("nhwc") == step["ms"]:
            self.layout = torch.channels_last
        self.expected_ms = step["ms"] * epochs * data["samples"] / timings.BATCH

    def load(self, weights: str) -> tuple[networks.Forward, networks.Params, dict[str, Tensor]]:
        def placed(path: Path) -> dict[str, Tensor]:
            return {
                name: tensor.contiguous(memory_format=self.layout) if tensor.dim() == 4 else tensor
                for name, tensor in load_file(path).items()
            }

        torch.set_num_threads(self.threads)
        _, forward = getattr(networks, self.architecture)(torch.Generator(), self.width)
        return forward, placed(self.folder / weights), placed(self.batches)


def train(one: Run) -> None:
    for _ in running_losses(*one.load("checkpoints/epoch-0.safetensors"), one.record["training"], fused=True):
        pass


def measure(one: Run) -> None:
    forward, params, data = one.load("weights.safetensors")
    x, y = data["x"][:MEASURED_IMAGES], data["y"][:MEASURED_IMAGES]
    timings.over_batches(timings.lipschitz(params, forward), x, y)()


def compare(name: str, ours: float, job: Callable[[Run], None], runs: list[Run], processes: int) -> None:
    start = time.perf_counter()
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.map(job, runs, chunksize=1)
    peer = time.perf_counter() - start
    print(f"| `{name}` | {len(runs)} | {peer:.1f} / {ours:.1f} | **{peer / ours:.1f}** |", flush=True)


def seconds(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("binary")
    parser.add_argument("--build", type=Path, default=Path("target/debug"))
    parser.add_argument("--data-dir", default=str(Path.home() / ".cache/lip/data"))
    args, words = parser.parse_known_args()
    cores, data_dir = os.cpu_count() or 1, ["--data-dir", args.data_dir]
    print("| Command | Runs | Time, s | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        binary, out = args.build / args.binary, Path(scratch, "out")
        ours = seconds(binary, *words, *data_dir, "--out", out)
        folders = [record.parent for record in out.rglob("run.json")]
        processes = min(cores, len(folders))
        runs = [Run(folder, Path(scratch, str(index)), cores // processes) for index, folder in enumerate(folders)]
        for one in runs:
            one.prepare(args.build, args.data_dir)
        runs.sort(key=lambda one: -one.expected_ms)
        compare(" ".join([args.binary, *words]), ours, train, runs, processes)
        if folders == [out]:
            options = f"--metrics lipschitz --samples {MEASURED_IMAGES}"
            ours = seconds(binary, "measure", "--run", out, *data_dir, *options.split())
            compare(f"lip measure {options}", ours, measure, runs, processes)


if __name__ == "__main__":
    main()
